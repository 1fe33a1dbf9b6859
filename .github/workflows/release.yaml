# A tag such as v1.2.3, which must match version.txt, tests and builds the files and the image of a
# release on x86-64 and on Arm, and drafts a release that has them. If the repository's variable
# IMAGE_REGISTRY names GitHub's container registry, it also pushes the image there.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Compare the tag with version.txt
        run: test "$GITHUB_REF_NAME" = "v$(cat version.txt)"

  files:
    needs: version
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container:
      image: debian:12
      # The tests make Debian trees and mount /proc in them.
      options: --privileged --init
    steps:
      - name: Install what the checkout needs
        run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - run: scripts/test --require-hub
      - run: scripts/test --release --require-hub
      - uses: actions/upload-artifact@v4
        with:
          name: files-${{ runner.arch }}
          path: dist/*
          if-no-files-found: error

  image:
    needs: version
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag "ragtime:$RUNNER_ARCH" .
      - name: Call the image's server
        run: |
          docker run --detach --name server --read-only "ragtime:$RUNNER_ARCH"
          timeout 60 sh -c 'until docker exec server ragtime health; do sleep 1; done'
          echo '[[105, 116], [105]]' | docker exec --interactive server ragtime predict spaces -
          docker stop --time 30 server
          test "$(docker inspect --format '{{.State.ExitCode}}' server)" = 0
      - run: docker save --output "image-$RUNNER_ARCH.tar" "ragtime:$RUNNER_ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ runner.arch }}
          path: image-*.tar
          if-no-files-found: error

  publish:
    needs: [files, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ vars.IMAGE_REGISTRY }}
    steps:
      - uses: actions/download-artifact@v4
      - name: Push one image for both architectures
        if: env.REGISTRY != ''
        run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in X64 ARM64; do
            docker load --input "image-$arch/image-$arch.tar"
            docker tag "ragtime:$arch" "$image-${arch,,}"
            docker push "$image-${arch,,}"
          done
          docker buildx imagetools create --tag "$image" "$image-x64" "$image-arm64"
      - name: Draft the release
        run: |
          # Both architectures built the client's wheel, which is pure Python.
          rm files-ARM64/ragtime_client-*.whl
          mkdir dist
          mv files-*/* image-*/* dist
          cd dist
          gzip image-*.tar
          sha256sum -- * >../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./* ../SHA256SUMS
