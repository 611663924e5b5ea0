"""Count or delete queues, and print JSON: `queues.py ADDRESS:PORT[/VHOST] inspect|delete QUEUE...`"""

import json
import sys

import amqp


def inspect(channel, queue):
    try:
        _, messages, consumers = channel.queue_declare(queue, passive=True)
    except amqp.NotFound:
        messages = consumers = 0
    return {"messages": messages, "consumers": consumers}


def delete(channel, queue):
    return channel.queue_delete(queue)


if __name__ == "__main__":
    endpoint, verb, *queues = sys.argv[1:]
    act = {"inspect": inspect, "delete": delete}[verb]
    address, _, vhost = endpoint.partition("/")
    with amqp.Connection(address, virtual_host=vhost or "/") as connection:
        print(json.dumps({queue: act(connection.channel(), queue) for queue in queues}))
