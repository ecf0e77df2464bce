"""A FastAPI service that trusts a tenant's assertions. Run it with `uvicorn app:app`."""

import os
from typing import Annotated, Any

import jwt
from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

ISSUER = os.environ.get("ISSUER", "http://toolberth-gateway.toolberth.svc:8080/t/acme")
AUDIENCE = os.environ.get("AUDIENCE", "inventory.support")

app = FastAPI()
keys = jwt.PyJWKClient(f"{ISSUER}/.well-known/jwks.json")


def verified(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> dict[str, Any]:
    try:
        key = keys.get_signing_key_from_jwt(bearer.credentials)
        return jwt.decode(bearer.credentials, key, algorithms=["ES256"], issuer=ISSUER, audience=AUDIENCE)
    except jwt.PyJWTError as error:
        raise HTTPException(401, "The token is not valid.") from error


class Request(BaseModel):
    quantity: int = Field(ge=1, description="How many to set aside.")
    note: str | None = None


class Reservation(BaseModel):
    part: str
    quantity: int
    holder: str = Field(description="Who may collect the parts.")


@app.post("/parts/{part}/reservations", operation_id="reserve_part", openapi_extra={"x-agent-tool": True})
def reserve_part(part: str, request: Request, claims: Annotated[dict[str, Any], Depends(verified)]) -> Reservation:
    """Set parts aside for the signed-in user."""
    if "storekeeper" not in claims.get("roles", []):
        raise HTTPException(403, "Only storekeepers may reserve parts.")
    return Reservation(part=part, quantity=request.quantity, holder=claims["sub"])
