"""Says why the upstream could not be reached.

aiohttp's own messages quote URLs and bytes, and so can quote credentials. None is passed on.
"""

import os

import aiohttp


def describe(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "not valid")
            return (
                f"its certificate is not trusted ({reason}); "
                "to trust a company's own authority, set SSL_CERT_FILE"
            )
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy named in the environment answered {error.status}"
        case aiohttp.ClientProxyConnectionError():
            return "the proxy named in the environment cannot be reached"
        case aiohttp.ClientConnectorDNSError():
            return "its host name does not resolve"
        case aiohttp.ClientResponseError():
            return "its answer is not valid HTTP"
        case TimeoutError():
            return "connecting timed out"
        case aiohttp.ClientConnectorError() if error.errno:
            return os.strerror(error.errno).lower()
        case aiohttp.ClientConnectorError():
            return "no connection could be made"
    return "the connection was closed"
