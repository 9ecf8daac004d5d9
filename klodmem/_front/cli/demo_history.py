"""The invented history of `klodmem demo`, and the refs that belong to it."""

from klodmem._disk.projects import base_name

QUERY = "why were uplaods timing out"
FOLDER_PREFIX = "klodmem-demo-"

# Each paragraph is a session: its id, project, day and title, and then a step on each line.
_HISTORY = """\
7c1e42b9-0d5a-4f6e-9b3c-2a8d41f07e55 photo-api 2026-03-03 Fix large file uploads
user Big photo uploads are timing out in production, but never locally.
run curl -F photo=@big.tiff https://photos.example/v1/photos
error 504 Gateway Time-out: upstream timed out (110) while reading response header
claude Uploads time out because nginx buffers the whole body first. I turned that buffering off.
edit deploy/nginx.conf | proxy_request_buffering on; | proxy_request_buffering off;
claude A 400 MB file now goes through in 21 seconds.

3fa85c17-92be-4d10-a6f4-5c0e7b19d832 photo-api 2026-03-19 Drop Redis from the thumbnail queue
user Do we still need Redis? It only holds the thumbnail jobs for new uploads.
claude No. Postgres can be the queue with SKIP LOCKED, and then a restart loses no jobs.
edit worker/queue.py | job = redis.blpop("thumbnails") | job = db.claim_next("thumbnails")
claude Redis is gone. Each of 500 test uploads got its thumbnail.

d40b96aa-61c7-4c0b-8e2f-93b7c5e1a204 billing 2026-04-14 Flaky invoice tests in CI
user test_invoice_totals fails about one run in five on CI.
run pytest tests/test_invoices.py -x
error psycopg.OperationalError: connection refused, port 5432
claude The tests start before Postgres is ready. I added a pg_isready health check to the service.
edit compose.yaml | condition: service_started | condition: service_healthy
user Good. And why is getInvoiceById so slow?
claude It loads each line item with its own query. One join makes it 40 times faster.

95e0d3c8-4b17-4a92-b5d6-7f21c08e6a43 photo-api 2026-04-21 Resume broken uploads
user Uploads from phones break off halfway. Can they go on where they stopped?
claude Yes, if the client sends the file in parts. I will start with the server side.
edit api/uploads.py | save(request.body) | save_part(request.body, offset)"""
SESSIONS = _HISTORY.split("\n\n")

NOTE_NAME = "nginx-buffering.md"
NOTE = """\
---
name: nginx-buffering
description: Keep request buffering off in nginx
metadata:
  type: project
---

With buffering on, uploads over 100 MB time out after 60 seconds.
"""


def demo_ref(ref: str) -> str:
    """Return a ref that an earlier demo printed as the next one knows it, and else nothing."""
    if FOLDER_PREFIX in ref or ref.startswith(NOTE_NAME):
        return base_name(ref)
    handles = [session.partition("-")[0] for session in SESSIONS]
    return ref if ref.startswith(tuple(handles)) else ""
