# The same contents as `make image`, for those who build with Docker:
#   docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=$(git describe --always) .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    make image-binaries ARCHS=$TARGETARCH VERSION=$VERSION && \
    go run ./deploy/internal/mkimage -unpack /rootfs $TARGETARCH=build/linux-$TARGETARCH

FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
ENV PATH=/
CMD ["/controller"]
