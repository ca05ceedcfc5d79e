"""A call that an SDK sends again gets the answer that it lost.

The provider's Go SDK at times drops an answer with status 200 and repeats the call, under the same
invocation ID (aws/aws-sdk-go-v2, issue 2737). A create that ran twice would fail an `up` by chance.
"""

from moto.moto_server.werkzeug_app import DomainDispatcherApplication
from werkzeug.test import run_wsgi_app

_dispatch = DomainDispatcherApplication.__call__


def answer_once(application, environ, start_response):
    call = environ.get("HTTP_AMZ_SDK_INVOCATION_ID")
    if not call or environ["REQUEST_METHOD"] in ("GET", "HEAD"):
        return _dispatch(application, environ, start_response)
    answered = vars(application).setdefault("answered", {})
    body, status, headers = answered.get(call) or run_wsgi_app(
        lambda *request: _dispatch(application, *request), environ, buffered=True
    )
    if status.startswith("2"):
        answered[call] = body, status, headers
    start_response(status, headers.to_wsgi_list())
    return body
