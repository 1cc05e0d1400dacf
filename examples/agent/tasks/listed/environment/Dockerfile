FROM python:3.12-bookworm
WORKDIR /app
COPY listed.py .
