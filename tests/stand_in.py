"""A fake chat server. By default it answers every role's prompt correctly, by copying from the inputs."""

import json
import time

from support import LoopbackServer, RequestHandler


def write_draft(inputs):
    return {"sentences": [{"text": inputs["sources"]["1"].split("\n")[1], "sources": [1]}]}


def approve_claims(inputs):
    claim = {"span": inputs["sources"][0], "is_condition": False, "verdict": "supported"}
    return {"claims": [claim | {"sentence": int(key), "claim": text} for key, text in inputs["sentences"].items()]}


def judge_questions(inputs):
    questions = inputs["questions"]
    return {"questions": [{"number": int(key), "answered": "other" not in text} for key, text in questions.items()]}


def propose_entries(inputs):
    question, line = inputs.get("question") or f"{inputs['title']}?", inputs["text"].split("\n")[0]
    phrasings = [f"{question} please", f"{inputs['title']} rule", "some other thing"]
    contrasts = [f"other {inputs['title']}"]
    return {
        "entries": [
            {"question": question, "answer": line, "quote": line, "phrasings": phrasings, "contrasts": contrasts}
        ]
    }


def format_completion(text, finish_reason="stop"):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}
    return json.dumps({"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}})


def reply_after_delay(_):
    time.sleep(1.5)
    return 200, format_completion("{}"), {}


FAULTS = {
    "429": lambda _: (429, "{}", {"Retry-After": "0"}),
    "long wait": lambda _: (429, "{}", {"Retry-After": "3600"}),
    "500": lambda _: (500, "oops", {}),
    "hang": reply_after_delay,
    "bad JSON": lambda _: (200, format_completion('{"claims": [{"sent'), {}),
    "not a completion": lambda _: (200, "<html>", {}),
    "no choices": lambda _: (200, '{"choices": []}', {}),
    "cut off": lambda _: (200, format_completion('{"status": "ready"}', "length"), {}),
    "unfinished agent": lambda _: (200, format_completion('{"status": "ready"}'), {"X-Hermes-Completed": "false"}),
}


class FakeChatServer(LoopbackServer):
    """`plays` maps a schema's title to a function of the inputs, which returns a reply or (status, body, headers)."""

    def __init__(self):
        super().__init__(ChatHandler)
        self.url = f"{self.origin}/v1"
        self.calls = []  # (schema title, inputs, Authorization header)
        self.responders = {
            "Draft": write_draft,
            "Findings": approve_claims,
            "AnsweredList": judge_questions,
            "Proposals": propose_entries,
            "Standalone": FAULTS["500"],
            "_Ready": lambda _: {"status": "ready"},
        }

    def get_settings(self, **overrides):
        """Return a role's settings for this server."""
        return {"url": self.url, "model": "stand-in", "timeout": 20} | overrides

    def get_inputs(self, title):
        """Return the inputs of each call with this schema title."""
        return [inputs for call_title, inputs, _ in self.calls if call_title == title]


class ChatHandler(RequestHandler):
    def do_POST(self):
        request = self.read_json()
        title = request["response_format"]["json_schema"]["schema"]["title"]
        inputs = json.loads(request["messages"][1]["content"])
        self.server.calls.append((title, inputs, self.headers["Authorization"]))
        reply = self.server.responders[title](inputs)
        status, body, headers = reply if isinstance(reply, tuple) else (200, format_completion(json.dumps(reply)), {})
        self.send_headers(status, {"Content-Type": "application/json", **headers})
        self.wfile.write(body.encode())
