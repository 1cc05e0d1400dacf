# A Kubernetes cluster on this machine. It comes last, as it may also install packages.
# shellcheck shell=bash

export LOCAL_CLUSTER_DIR=${LOCAL_CLUSTER_DIR:-${TMPDIR:-/tmp}/local-cluster}
export KUBECONFIG=$LOCAL_CLUSTER_DIR/kubeconfig PATH=$PATH:${LOCAL_CLUSTER_TOOLS:-$LOCAL_CLUSTER_DIR/tools}/bin
meanwhile ../shared/tools/local-cluster start
