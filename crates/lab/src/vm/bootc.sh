#!/bin/bash
# Stands in for bootc 1.16 on a real ostree. It takes only the commands that the agent and the
# installation send, and only images by digest from a registry that needs no login.
set -euo pipefail
repo=--repo=/sysroot/ostree/repo
transport=ostree-unverified-registry

# Imports each layer that is new, and prints the commit that merges them.
pull() {
  local host=${1%%/*} path=${1#*/} trees=() layer
  get() {
    curl --fail --silent --show-error --cacert "/etc/containers/certs.d/$host/ca.crt" \
      --header 'Accept: application/vnd.oci.image.manifest.v1+json' "https://$host/v2/${path%@*}/$1"
  }
  layers=$(get "manifests/${1#*@}" | jq -r '.layers[].digest') || exit
  for layer in $layers; do
    if ! ostree rev-parse $repo "layer/${layer#*:}" &>/dev/null; then
      get "blobs/$layer" |
        ostree commit $repo --branch="layer/${layer#*:}" --tar-autocreate-parents \
          --tar-pathname-filter='^etc\b,usr/etc' --tree=tar=- >&2 || exit
    fi
    trees+=("--tree=ref=layer/${layer#*:}")
  done
  ostree commit $repo --branch="image/${1##*:}" --parent=none --timestamp=@0 "${trees[@]}"
}

# The origin keeps the image, and the kernel arguments that were set for a source.
deploy() {
  local origin
  origin=$(mktemp -p /run)
  printf '[origin]\ncontainer-image-reference=%s\n[lab]\noptions=%s\n' "$transport:$1" "$2" >"$origin"
  ostree admin deploy --origin-file="$origin" "${@:3}"
}

deployments() { ostree admin status --json | jq -r ".deployments[] | $1"; }
origin_of() { sed -n "s/^$2//p" "/ostree/deploy/default/deploy/$1.origin"; }
image_of() { origin_of "$1" "container-image-reference=$transport:"; }
id='"\(.checksum).\(.serial)"'
ask_for_reboot() { echo "bootc: Reboot required for image: $1" >/run/reboot-required; }

case "$*" in
  "status --json")
    deployments "[$id, .booted, .staged] | join(\" \")" | while read -r name booted staged; do
      echo "$name $booted $staged $(image_of "$name")"
    done | jq -Rn '
      [inputs | split(" ") | {booted: (.[1] == "true"), staged: (.[2] == "true"),
        ostree: (.[0] | split(".") | {checksum: .[0], deploySerial: (.[1] | tonumber)}),
        image: {image: {image: .[3]}, imageDigest: (.[3] | split("@")[1])}}]
      | map(select(.staged | not)) as $bootable
      | {status: {booted: map(select(.booted))[0], staged: map(select(.staged))[0],
          rollback: ($bootable | map(select(.booted | not))[0]),
          rollbackQueued: ($bootable[0].booted | not)}}'
    ;;
  "switch --quiet "*)
    commit=$(pull "$3")
    deploy "$3" "$(origin_of "$(deployments "select(.booted) | $id")" options=)" --stage "$commit"
    ask_for_reboot "$3"
    ;;
  rollback)
    ostree admin set-default 1
    ask_for_reboot previous
    ;;
  "loader-entries --help") ;;
  "loader-entries set-options-for-source --source="*)
    base=$(deployments "select(.staged or .booted) | $id" | sed -n 1p)
    read -ra old <<<"$(origin_of "$base" options=)"
    options=${4:-}
    read -ra new <<<"${options#--options=}"
    deploy "$(image_of "$base")" "${new[*]}" --stage \
      "${old[@]/#/--karg-delete=}" "${new[@]/#/--karg-append=}" "${base%.*}"
    ;;
  "internals ostree-container image deploy "*)
    image=${*: -1}
    image=${image#--imgref="$transport":}
    commit=$(pull "$image")
    deploy "$image" "" "${@:5:$#-5}" "$commit"
    ;;
  --version) echo "a stand-in for bootc" ;;
  *)
    echo "error: unrecognized command: $*" >&2
    exit 2
    ;;
esac
