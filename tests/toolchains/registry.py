"""Small packages for tests, and a registry on loopback that serves them."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# For each name and version, what it depends on. The second `left` no longer needs `inner`.
PACKAGES = {
    ("left", "1.0.0"): ["inner"],
    ("left", "2.0.0"): [],
    **{(name, "1.0.0"): [] for name in ("inner", "right", "linter", "speedup", "unused", "byhand")},
}


def write_wheels(folder):
    folder.mkdir(exist_ok=True)
    for (name, version), needs in PACKAGES.items():
        info = f"{name}-{version}.dist-info"
        requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
        files = {
            f"{name}.py": f"VERSION = {version!r}\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)


def _metadata(wheel):
    with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
        return archive.read(next(name for name in archive.namelist() if name.endswith("/METADATA")))


def _tarball(manifest):
    packed = io.BytesIO()
    files = {"package.json": json.dumps(manifest), "index.js": f"module.exports = '{manifest['version']}'"}
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def _go_module(path):
    packed, manifest = io.BytesIO(), f"module {path}\n"
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(f"{path}@v1.0.0/go.mod", manifest)
        archive.writestr(f"{path}@v1.0.0/right.go", "package right\n")
    pages = {"list": b"v1.0.0", "v1.0.0.info": b'{"Version": "v1.0.0"}', "v1.0.0.mod": manifest.encode()}
    return {f"/{path}/@v/{name}": body for name, body in (pages | {"v1.0.0.zip": packed.getvalue()}).items()}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.pages.get(self.path)
        status = 503 if self.path.startswith("/down/") else 200 if body else 404
        body = body or b"<html>Sorry</html>"
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if body.startswith(b"<") else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    """Serves npm and Go at `url`, and pip at `url`/simple. Everything under `url`/down is a 503."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.wheels = folder
        self.pages = {}
        write_wheels(folder)
        versions = {}
        for (name, version), needs in PACKAGES.items():
            manifest = {"name": name, "version": version, "dependencies": dict.fromkeys(needs, "1.0.0")}
            path = f"/{name}/-/{name}-{version}.tgz"
            self.pages[path] = _tarball(manifest)
            digest = base64.b64encode(hashlib.sha512(self.pages[path]).digest()).decode()
            dist = {"tarball": self.url + path, "integrity": f"sha512-{digest}"}
            versions.setdefault(name, {})[version] = manifest | {"dist": dist}
        for name, known in versions.items():
            times = dict.fromkeys(known, "2020-01-01T00:00:00.000Z")
            about = {"name": name, "versions": known, "dist-tags": {"latest": max(known)}, "time": times}
            self.pages[f"/{name}"] = json.dumps(about).encode()
            wheels = {f"/{wheel.name}": wheel.read_bytes() for wheel in folder.glob(f"{name}-*")}
            links = (
                f'<a href="{path}#sha256={hashlib.sha256(wheel).hexdigest()}">{path[1:]}</a>'
                for path, wheel in wheels.items()
            )
            self.pages |= wheels | {f"/simple/{name}/": "".join(links).encode()}
            # Pipenv needs either this or requests for a range.
            self.pages |= {f"{path}.metadata": _metadata(wheel) for path, wheel in wheels.items()}
            listing = self.pages[f"/simple/{name}/"].replace(b"<a ", b'<a data-core-metadata="true" ')
            self.pages[f"/with-metadata/{name}/"] = listing
        self.pages |= _go_module("example.test/right") | {"/config.json": b'{"dl": "unused"}'}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
