"""Stands in for crates.io and Maven Central, which have no small server: it takes their uploads,
and serves them as a sparse index and as a Maven repository."""

import email
import hashlib
import io
import json
import zipfile
from http.server import SimpleHTTPRequestHandler
from pathlib import Path


class Uploads(SimpleHTTPRequestHandler):
    def do_PUT(self):
        """Cargo sends a description and the crate, each after its length."""
        body = io.BytesIO(self.body())
        description, crate = (body.read(int.from_bytes(body.read(4), "little")) for _ in range(2))
        description = json.loads(description)
        entry = {
            "name": description["name"],
            "vers": description["vers"],
            "deps": [each | {"req": each["version_req"]} for each in description["deps"]],
            "features": description["features"],
            "cksum": hashlib.sha256(crate).hexdigest(),
        }
        name = entry["name"]
        self.store(f"crates/{name}/{entry['vers']}/download", crate)
        self.store(f"index/{name[:2]}/{name[2:4]}/{name}", json.dumps(entry).encode())
        self.answer("{}")

    def do_POST(self):
        """Central takes a form with a zip file, and is then asked what became of it."""
        if "/publisher/upload" in self.path:
            header = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
            [bundle] = email.message_from_bytes(header + self.body()).get_payload()
            with zipfile.ZipFile(io.BytesIO(bundle.get_payload(decode=True))) as files:
                files.extractall(Path(self.directory, "maven"))
            self.answer("upload")
        else:
            status = {"deploymentId": "upload", "deploymentState": "PUBLISHED", "purls": []}
            self.answer(json.dumps(status | {"errors": {}, "warnings": []}))

    def body(self):
        if length := self.headers["Content-Length"]:
            return self.rfile.read(int(length))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def store(self, file, content):
        path = Path(self.directory, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def answer(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())
