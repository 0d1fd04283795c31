# The guest's root: a workstation image, plus Debian's cloud kernel and the controller's libraries.
ARG WORKSTATION_IMAGE
FROM ${WORKSTATION_IMAGE} AS guest
RUN install-packages e2fsprogs kmod xz-utils libarchive13t64 libcjson1 libcurl4t64 \
    libevent-core-2.1-7t64 libllhttp9.2 libmicrohttpd12t64 libsqlite3-0 libzstd1
# Unpacked, not installed: no initramfs tools are needed. Emulated, decompressing modules is slow.
RUN cd /tmp && apt-get -qq update \
    && apt-get -qq download "$(apt-cache depends "linux-image-cloud-$(dpkg --print-architecture)" \
        | sed -n 's/.*Depends: //p')" \
    && dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x --keep-directory-symlink -C / \
    && find /usr/lib/modules -name '*.ko.xz' -exec xz --decompress {} + \
    && depmod "$(ls /usr/lib/modules)" \
    && rm -rf /tmp/* /var/lib/apt/lists/*
