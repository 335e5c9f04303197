"""A small client on pykube-ng, independent of the code under test. Plain dictionaries go in and out."""

import builtins
import json
from pathlib import Path
from typing import Any, NamedTuple

import pykube
import requests
import yaml

from e2e.lab.kube.kubeconfig import with_certificates_as_files

Json = dict[str, Any]

_GROUP_LIST = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
# Kubernetes 1.29 has only the second.
_DISCOVERY = {"Accept": ",".join(map(_GROUP_LIST.format, ("v2", "v2beta1")))}
_PATCH_TYPES = {
    "merge": "merge-patch+json",
    "strategic": "strategic-merge-patch+json",
    "json": "json-patch+json",
}


class ApiError(Exception):
    """The API server refused a request. `code` is the HTTP status."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


class NotFound(ApiError, LookupError):
    """As a LookupError, it means "not yet" to `wait_until`."""


class Resource(NamedTuple):
    prefix: str
    plural: str
    namespaced: bool


class Client:
    """Addresses objects by kind, StatefulCluster included. With no namespace, lists span all of them."""

    def __init__(self, kubeconfig: Path, namespace: str | None = None) -> None:
        self.kubeconfig = kubeconfig
        self.namespace = namespace
        self._http = pykube.HTTPClient(pykube.KubeConfig(with_certificates_as_files(kubeconfig)))
        self._http.session.trust_env = False
        self._resources: dict[str, Resource] = {}

    @property
    def cluster(self) -> Json:
        """The kubeconfig's entry for the server."""
        return dict(yaml.safe_load(self.kubeconfig.read_text())["clusters"][0]["cluster"])

    def send(self, method: str, path: str, **options: Any) -> requests.Response:
        """Make any request. The options are those of `requests`."""
        options.setdefault("timeout", 60)
        response: requests.Response = self._http.session.request(method, self._http.url + path, **options)
        if not response.ok:
            is_status = response.headers.get("Content-Type") == "application/json"
            message = response.json().get("message", response.text) if is_status else response.text
            raise (NotFound if response.status_code == 404 else ApiError)(response.status_code, message)
        return response

    def path(self, kind: str, name: str = "", namespace: str | None = None) -> str:
        """The URL path of a collection, an object or, as in "zk/scale", a subresource."""
        if kind not in self._resources:
            self._discover()
        if kind not in self._resources:
            raise NotFound(404, f"the server has no kind {kind}; check its spelling, or install its CRD")
        prefix, plural, namespaced = self._resources[kind]
        namespace = namespace or self.namespace
        scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
        return f"{prefix}{scope}/{plural}/{name}".rstrip("/")

    def apply(self, manifest: Json, *, dry_run: bool = False) -> Json:
        """Server-side apply: a field that an earlier apply set and this one leaves out is removed."""
        metadata = manifest["metadata"]
        path = self.path(manifest["kind"], metadata["name"], metadata.get("namespace"))
        query = {"fieldManager": "lab", "force": "true"}
        return self._write("PATCH", path, manifest, "apply-patch+yaml", dry_run, query)

    def apply_yaml(self, text: str) -> list[Json]:
        return [self.apply(manifest) for manifest in yaml.safe_load_all(text) if manifest]

    def create(self, manifest: Json, *, dry_run: bool = False) -> Json:
        path = self.path(manifest["kind"], namespace=manifest["metadata"].get("namespace"))
        return self._write("POST", path, manifest, "json", dry_run)

    def patch(
        self,
        kind: str,
        name: str,
        patch: Json | list[Json],
        *,
        how: str = "merge",
        namespace: str | None = None,
    ) -> Json:
        """`how` is "merge" or "strategic"; a list is a JSON patch."""
        content_type = _PATCH_TYPES["json" if isinstance(patch, list) else how]
        return self._write("PATCH", self.path(kind, name, namespace), patch, content_type)

    def get(self, kind: str, name: str, *, namespace: str | None = None) -> Json:
        return dict(self.send("GET", self.path(kind, name, namespace)).json())

    def find(self, kind: str, name: str, *, namespace: str | None = None) -> Json | None:
        try:
            return self.get(kind, name, namespace=namespace)
        except NotFound:
            return None

    def list(self, kind: str, labels: str = "", *, namespace: str | None = None) -> builtins.list[Json]:
        """`labels` is a selector such as "app=zk,!changeover.dev/helper"."""
        found = self.send("GET", self.path(kind, "", namespace), params={"labelSelector": labels}).json()
        return [{"apiVersion": found["apiVersion"], "kind": kind, **item} for item in found["items"]]

    def delete(self, kind: str, name: str, *, namespace: str | None = None, **options: Any) -> None:
        """Ask for deletion, without waiting. The options are DeleteOptions, such as `propagationPolicy`."""
        self.send("DELETE", self.path(kind, name, namespace), json=options)

    def close(self) -> None:
        self._http.session.close()

    def _write(
        self,
        method: str,
        path: str,
        body: object,
        media: str,
        dry_run: bool = False,
        query: Json | None = None,
    ) -> Json:
        query = {"fieldValidation": "Strict", "dryRun": "All" if dry_run else None, **(query or {})}
        headers = {"Content-Type": f"application/{media}"}
        return dict(self.send(method, path, data=json.dumps(body), headers=headers, params=query).json())

    def _discover(self) -> None:
        for root in ("/api", "/apis"):
            for group in self.send("GET", root, headers=_DISCOVERY).json()["items"]:
                for version in group["versions"]:
                    prefix = "/".join(filter(None, [root, group["metadata"].get("name"), version["version"]]))
                    for found in version.get("resources", []):
                        resource = Resource(prefix, found["resource"], found["scope"] == "Namespaced")
                        self._resources.setdefault(found.get("responseKind", {}).get("kind", ""), resource)
