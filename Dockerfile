FROM python:3.14-slim

WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --constraint constraints.txt '.[scale,slack]' \
    && useradd --create-home citewell \
    && install -d -o citewell /state /models /documents

USER citewell
WORKDIR /home/citewell
ENV CITEWELL_HOME=/state CITEWELL_MODEL_STORE=/models
EXPOSE 8000
HEALTHCHECK --start-period=10m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["citewell"]
CMD ["serve", "/documents", "--host", "0.0.0.0"]
