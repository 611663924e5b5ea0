config:
  POLL: 45
  DELAY: "10"
  THRESHOLD: 30
  EVACUATION_RETRIES: 50
  CHECK_KDUMP: "true"
  TAGGED_AGGREGATES: false
  LEAVE_DISABLED: true
  SSL_VERIFY: false
  SKIP_SERVERS_WITH_NAME:
    - amphora-*
    - db[1], old
