"""One request, as a page sees it."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from runback.web.addresses import parameters_of
from runback.web.site import Site
from runback_proxy.errors import RunbackError
from runback_proxy.store.selection import Selection
from runback_replay.formats.selection import selection_of

_FILTERS = ("search", "outcome", "agent", "tag", "task", "since", "until", "job", "errors")
_LARGEST_FORM = 8_000_000


class RequestContext:
    """A request's query and form, with the site, and the way to answer it with a page."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.query = parameters_of(request.scope["query_string"])
        self.form: dict[str, str] = {}

    @property
    def filters(self) -> dict[str, str]:
        """Those of the list of conversations. They go along from page to page."""
        return {name: text for name in _FILTERS if (text := self.query.get(name, "").strip())}

    @property
    def selection(self) -> Selection:
        try:
            return selection_of(**self.filters)
        except RunbackError as error:
            raise HTTPException(400, str(error).replace("--", "")) from None

    def page(self, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
        shared = {"settings": self.site.settings, "query": self.query, "filters": self.filters}
        values = {"replaced": self.site.replaced} | values
        return HTMLResponse(self.site.templates.get_template(template).render(shared | values), status)


def see(address: str) -> RedirectResponse:
    return RedirectResponse(address, 303)


async def _read_request(request: Request) -> RequestContext:
    context = RequestContext(request)
    if request.method == "POST":
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > _LARGEST_FORM:
                raise HTTPException(413, "The form is too large.")
        context.form = {name: text.replace("\r\n", "\n") for name, text in parameters_of(bytes(body)).items()}
    return context


Context = Annotated[RequestContext, Depends(_read_request)]
