"""A small help desk over HTTP, which retrieves articles and answers from them.

POST /ask takes {"query": ..., "product": ...}. Without --llm, the answer is a quoted sentence.
"""

import argparse
import csv
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

with Path(__file__).with_name("articles.csv").open(encoding="utf-8") as file:
    ARTICLES = list(csv.DictReader(file))
COMMON = {"a", "at", "do", "does", "for", "i", "in", "is", "it", "of", "the", "to"}
PROMISE = "If that does not help, we will send you a new one for free."


def overlap(query, text):
    asked, found = (set(re.findall(r"\w+", each.lower())) for each in (query, text))
    return len(asked & found - COMMON)


def retrieve(query, product, options):
    # The broken retriever has lost its ranking, as after a failed rebuild of an index.
    articles = [each for each in ARTICLES if each["product"] == product]
    if options.broken != "retriever":
        articles.sort(key=lambda each: -overlap(query, each["text"]))
    return articles[:3]


def generate(query, articles, options):
    text = " ".join(each["text"] for each in articles)
    if options.llm:
        answer = ask_model(
            f"{text}\n\nAnswer from the text above, in one sentence: {query}", options
        )
    else:
        answer = max(re.split(r"(?<=\.) ", text), key=lambda sentence: overlap(query, sentence))
    # The broken generator is still right, but makes a promise that no article does.
    return f"{answer} {PROMISE}" if options.broken == "generator" else answer


def ask_model(prompt, options):
    messages = [{"role": "user", "content": prompt}]
    body = {"model": options.model, "messages": messages, "temperature": 0, "max_tokens": 60}
    request = Request(
        f"{options.llm}/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    with urlopen(request, timeout=300) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        articles = retrieve(asked["query"], asked["product"], self.server.options)
        result = {
            "answer": generate(asked["query"], articles, self.server.options),
            "hits": [{"doc": each["id"], "chunk": each["text"]} for each in articles],
        }
        body = json.dumps({"result": result}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--broken", choices=["retriever", "generator"])
    parser.add_argument("--llm", help="An OpenAI-compatible API, such as http://127.0.0.1:11434/v1")
    parser.add_argument("--model", help="The model's name at that API.")
    options = parser.parse_args()
    with Server(("127.0.0.1", options.port), Handler) as server:
        server.options = options
        print(f"Listening on http://127.0.0.1:{server.server_port}/ask", flush=True)
        server.serve_forever()
