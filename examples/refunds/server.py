"""A gRPC service with reflection that trusts a tenant's assertions. Run it with `python server.py`."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import jwt
from grpc_reflection.v1alpha import reflection

ADDRESS = os.environ.get("ADDRESS", "127.0.0.1:9000")
ISSUER = os.environ.get("ISSUER", "http://toolberth-gateway.toolberth.svc:8080/t/acme")
AUDIENCE = os.environ.get("AUDIENCE", "billing.support")

messages, services = grpc.protos_and_services("refunds.proto")
keys = jwt.PyJWKClient(f"{ISSUER}/.well-known/jwks.json")


def caller(context: grpc.ServicerContext) -> str:
    token = dict(context.invocation_metadata()).get("authorization", "").removeprefix("Bearer ")
    try:
        key = keys.get_signing_key_from_jwt(token)
        claims = jwt.decode(token, key, algorithms=["ES256"], issuer=ISSUER, audience=AUDIENCE)
    except jwt.PyJWTError:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "The token is not valid.")
    return str(claims["sub"])


class Refunds:
    def __init__(self) -> None:
        self.refunds: list[Any] = []

    def List(self, request: Any, context: grpc.ServicerContext) -> Any:
        person = caller(context)
        return messages.RefundList(refunds=[refund for refund in self.refunds if refund.granted_by == person])

    def Create(self, request: Any, context: grpc.ServicerContext) -> Any:
        refund = messages.Refund(order=request.order, amount_minor=request.amount_minor, granted_by=caller(context))
        self.refunds.append(refund)
        return refund


server = grpc.server(ThreadPoolExecutor())
services.add_RefundsServicer_to_server(Refunds(), server)
reflection.enable_server_reflection(["billing.v1.Refunds"], server)
server.add_insecure_port(ADDRESS)
server.start()
server.wait_for_termination()
