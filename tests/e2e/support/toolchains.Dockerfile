# The default image, with what its owner would download before project_verify could run every kind
# of project offline. The bundle comes last, so a change to Berth downloads nothing again.
ARG WORKSTATION_IMAGE
FROM ${WORKSTATION_IMAGE} AS toolchains
RUN install-packages cargo golang-go

# In place of corepack's shims, which download on first use. A project names Yarn 4 by its path.
RUN --mount=type=secret,id=ca --mount=type=tmpfs,target=/tmp \
    with-ca npm install --cache /tmp/npm --ignore-scripts --prefix /opt/managers \
    pnpm@10.18.0 yarn@1.22.22 @yarnpkg/cli-dist@4.9.2 \
    && ln -sf /opt/managers/node_modules/pnpm/bin/pnpm.cjs /usr/local/bin/pnpm \
    && ln -sf /opt/managers/node_modules/yarn/bin/yarn.js /usr/local/bin/yarn

# Go compiles its standard library on first use, which takes half a minute. The cache lies
# outside the home folder, which a workspace's own hides.
ENV GOCACHE=/opt/go-cache
RUN --mount=type=tmpfs,target=/tmp cd /tmp && mkdir warm && cd warm && go mod init warm \
    && echo 'package warm; import "testing"; func TestA(t *testing.T) {}' >a_test.go \
    && go vet ./... && go test ./...

# Debian's pytest, with what it imports, as one wheel for uv to install.
RUN --mount=type=tmpfs,target=/tmp cd /usr/lib/python3/dist-packages \
    && cp -r pytest pytest-*.dist-info _pytest py.py iniconfig packaging pluggy /tmp \
    && cd /tmp && info=$(echo *.dist-info) && mkdir /opt/wheels \
    && sed -i /^Requires-Dist/d "$info/METADATA" && touch "$info/RECORD" \
    && zip -qr "/opt/wheels/${info%.dist-info}-py3-none-any.whl" .
ENV UV_FIND_LINKS=/opt/wheels UV_OFFLINE=true

COPY --from=bundle / /opt/berth/
