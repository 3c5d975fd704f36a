# One target for each binary: docker build --target ephor-admission .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --workspace --exclude xtask --exclude ephor-e2e --exclude ephor-fuzz --exclude ephor-bench

FROM gcr.io/distroless/cc-debian12 AS base
USER 65534:65534

FROM base AS ephor-admission
COPY --from=build /source/target/release/ephor-admission /
ENTRYPOINT ["/ephor-admission"]

FROM base AS ephor-background
COPY --from=build /source/target/release/ephor-background /
ENTRYPOINT ["/ephor-background"]

FROM base AS ephor-cleanup
COPY --from=build /source/target/release/ephor-cleanup /
ENTRYPOINT ["/ephor-cleanup"]

FROM base AS ephor-reports
COPY --from=build /source/target/release/ephor-reports /
ENTRYPOINT ["/ephor-reports"]

FROM base AS ephor-ui
COPY --from=build /source/target/release/ephor-ui /
ENTRYPOINT ["/ephor-ui"]

FROM base AS ephor
COPY --from=build /source/target/release/ephor /
ENTRYPOINT ["/ephor"]
