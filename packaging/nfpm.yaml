# `make package` runs this beside the tree that stage.sh lays out.
name: lightpath
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: The Lightpath project
license: Apache-2.0
description: |-
  Moves bulk transfers, while they run, onto a second link
  Lightpath notices bulk transfers and moves them onto a direct cable, a second
  switch or an optical circuit. It also measures paths and tunes hosts.
  Agents need a kernel with TCX, such as Linux 6.6 or RHEL 9.4.
contents:
  - {src: "usr/bin/*", dst: /usr/bin/}
  - {src: usr/lib, dst: /usr/lib}
  - {src: usr/share, dst: /usr/share}
  - {dst: /etc/lightpath, type: dir}
scripts:
  postinstall: postinstall.sh
  preremove: preremove.sh
  postremove: postremove.sh
