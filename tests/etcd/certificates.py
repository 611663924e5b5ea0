"""A throwaway certificate authority."""

import subprocess


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True)
        self._folder = folder
        self.certificate, self._key = self._make(
            "ca", "/CN=test authority", "-addext", "keyUsage=keyCertSign"
        )

    def issue(self, name, subject="/O=hacontroller"):
        """The paths of a certificate and its key, good for a client and for a server on loopback."""
        return self._make(
            name,
            subject,
            *("-CA", self.certificate, "-CAkey", self._key),
            *("-addext", "basicConstraints=CA:FALSE"),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
            *("-addext", "extendedKeyUsage=serverAuth,clientAuth"),
        )

    def _make(self, name, subject, *options):
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
        ]
        command += ["-days", "2", "-subj", subject, "-out", certificate, "-keyout", key, *options]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key
