FROM python:3.14-slim-trixie AS build
WORKDIR /source
COPY requirements.txt ./
RUN python -m venv /opt/gateway && /opt/gateway/bin/pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY gateway gateway
RUN /opt/gateway/bin/pip install --no-cache-dir --no-deps . && /opt/gateway/bin/pip uninstall -y pip

FROM python:3.14-slim-trixie
COPY --from=build /opt/gateway /opt/gateway
# pip has compiled the bytecode, and the tokenizer comes from a mounted folder: nothing is written or fetched.
ENV PATH=/opt/gateway/bin:$PATH PYTHONDONTWRITEBYTECODE=1 HF_HUB_OFFLINE=1 RAYON_NUM_THREADS=2 TOOLCALL_HOST=0.0.0.0
USER 65532:65532
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s CMD ["gateway", "health"]
ENTRYPOINT ["gateway"]
CMD ["serve"]
