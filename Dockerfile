FROM python:3.15-slim
WORKDIR /app
COPY requirements.txt requirements-dev.txt ./
RUN pip install --no-cache-dir --requirement requirements.txt
COPY . .
RUN pip install --no-cache-dir --constraint requirements-dev.txt ".[s3]" && useradd --create-home rungraph
USER rungraph
EXPOSE 8000
ENTRYPOINT ["rungraph"]
CMD ["serve", "--host", "0.0.0.0"]
