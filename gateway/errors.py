"""What can go wrong, in no API's words.

GatewayError
    InvalidRequest       the client's fault
        ContextOverflow, TooLarge, UnknownModel, Unauthorized, Forbidden
    Unavailable          try again later
        Overloaded
    BackendError         the engine failed
        BackendTimeout
    BadOutput            the model wrote something that cannot be delivered
    SetupError           the operator's fault
"""


class GatewayError(Exception):
    status = 500
    code = "internal_error"

    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code or self.code


class InvalidRequest(GatewayError):
    status = 400
    code = "invalid_request"


class ContextOverflow(InvalidRequest):
    code = "context_length_exceeded"

    def __init__(self, detail: str) -> None:
        # Each of the three phrases is what some agent looks for before it compacts its history.
        super().__init__(
            f"The prompt is too long: it exceeds the context window, this model's maximum context length ({detail})."
        )


class TooLarge(InvalidRequest):
    status = 413
    code = "request_too_large"


class UnknownModel(InvalidRequest):
    status = 404
    code = "model_not_found"


class Unauthorized(InvalidRequest):
    status = 401
    code = "invalid_api_key"


class Forbidden(InvalidRequest):
    status = 403
    code = "forbidden"


class Unavailable(GatewayError):
    status = 503
    code = "unavailable"


class Overloaded(Unavailable):
    status = 429
    code = "overloaded"


class BackendError(GatewayError):
    status = 502
    code = "backend_error"


class BackendTimeout(BackendError):
    status = 504
    code = "backend_timeout"


class BadOutput(GatewayError):
    status = 502
    code = "invalid_model_output"


class SetupError(GatewayError):
    status = 503
    code = "setup_error"


class Slow(Exception):
    """The work is too long for the event loop, and is to be done again in a thread. No client sees this."""
