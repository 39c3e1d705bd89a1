# From the root of a module:
#   docker build -f deploy/Dockerfile --build-arg PACKAGE=./examples/orders -t orders .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG PACKAGE=.
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH="$TARGETARCH" go build -trimpath -o /out/app "$PACKAGE" && mkdir /out/state

# It has certificates of authorities and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/app /app
COPY --from=build --chown=65532:65532 /out/state /state
USER 65532:65532
# The endpoint stays on loopback until WEIR_LISTEN is set, together with a token.
ENV WEIR_STATE_DIR=/state/weir WEIR_PROBE_LISTEN=:8081 WEIR_LOG_JSON=true
VOLUME /state
EXPOSE 8080 8081
ENTRYPOINT ["/app"]
