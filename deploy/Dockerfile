# From the top of the repository: docker build -f deploy/Dockerfile -t YOUR_REGISTRY/headway .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /out/usr/local/bin/headway . \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
    && mkdir /empty

# Git, Helm and Kustomize are libraries inside the binary, so the image needs nothing else.
FROM scratch
COPY --from=build /out/ /
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /tmp
ENV PATH=/usr/local/bin HEADWAY_DATA_DIR=/data HEADWAY_LISTEN=:8080
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["headway"]
CMD ["serve"]
