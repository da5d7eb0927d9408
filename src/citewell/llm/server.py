"""The back end for any server with OpenAI's chat API."""

from typing import Any
from urllib.parse import urlsplit

import openai

from citewell.core.messages import Message
from citewell.core.settings import LanguageModelSettings
from citewell.llm.model import MAX_DETAIL_CHARS, BadReplyError, Completion, ModelError, Prompt, create_timeout_error

RETRYABLE_CLIENT_STATUSES = (408, 409, 429)


class ChatServer:
    def __init__(self, settings: LanguageModelSettings) -> None:
        self._model = settings.model or ""
        self._key = settings.key.get_secret_value() if settings.key else ""
        # Without an explicit key, the library would send OPENAI_API_KEY to this server.
        self._client = openai.OpenAI(base_url=settings.url, api_key=self._key or "none", max_retries=0)
        is_openai = urlsplit(settings.url or "").hostname == "api.openai.com"
        self._options: dict[str, Any] = (
            {"max_completion_tokens": settings.max_tokens}
            if is_openai
            else {"max_tokens": settings.max_tokens, "temperature": 0}
        )

    def complete_prompt(self, prompt: Prompt, timeout_seconds: float) -> Completion:
        json_schema = {"name": "reply", "schema": prompt.schema, "strict": True}
        response_format: Any = {"type": "json_schema", "json_schema": json_schema} if prompt.schema else openai.omit
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._model,
                messages=[
                    {"role": "system", "content": prompt.instructions},
                    {"role": "user", "content": prompt.content},
                ],
                response_format=response_format,
                timeout=timeout_seconds,
                **self._options,
            )
        except openai.APIStatusError as error:
            raise self._convert_status_error(error) from None
        except openai.APITimeoutError:
            raise create_timeout_error(timeout_seconds) from None
        except openai.APIError:
            raise ModelError(Message("the server cannot be reached"), retry_after_seconds=0) from None
        try:
            reply = response.parse()
            text, finish_reason = reply.choices[0].message.content, reply.choices[0].finish_reason
            token_count = reply.usage.total_tokens if reply.usage else 0
        except AttributeError, LookupError, TypeError, ValueError:
            raise ModelError(Message("the server's reply is not a chat completion"), retry_after_seconds=0) from None
        is_agent_unfinished = response.headers.get("x-hermes-completed", "").lower() == "false"
        if finish_reason != "stop" or is_agent_unfinished or not isinstance(text, str):
            raise BadReplyError(Message("the reply was cut off"))
        return Completion(text=text, tokens=token_count if isinstance(token_count, int) else 0)

    def _convert_status_error(self, error: openai.APIStatusError) -> ModelError:
        status = error.status_code
        if status in (401, 403):  # such a response often quotes part of the key
            detail = "the key was refused"
        else:
            detail = (error.message.replace(self._key, "…") if self._key else error.message)[:MAX_DETAIL_CHARS]
        message = Message("HTTP {status}: {detail}", status=status, detail=detail)
        if status < 500 and status not in RETRYABLE_CLIENT_STATUSES:
            return ModelError(message)
        retry_after = error.response.headers.get("retry-after", "")
        return ModelError(message, retry_after_seconds=float(retry_after) if retry_after.isdecimal() else 0)
