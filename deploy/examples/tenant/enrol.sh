#!/bin/sh
# Gives the prober an account in a tenant, and enrols the tenant with it in the host,
# which is kubectl's current context. It is safe to run again.
set -eu

if [ $# -ne 4 ]; then
  cat >&2 <<EOF
Usage: $0 NAME NAMESPACE SERVER KUBECONFIG
  NAME        the tenant's name
  NAMESPACE   its namespace in the host
  SERVER      the URL at which the prober reaches its API server
  KUBECONFIG  a file with the tenant's admin kubeconfig, which is not stored
EOF
  exit 2
fi
name=$1 namespace=$2 server=$3 admin=$4
case $server in
  https://?*) ;;
  *) echo "SERVER is '$server', not a URL such as https://host:6443" >&2; exit 2 ;;
esac

tenant() { kubectl --kubeconfig "$admin" "$@"; }
tenant apply -f "$(dirname "$0")/rbac.yaml"
tenant -n kube-system wait secret/holdfast-prober --for='jsonpath={.data.token}' --timeout=60s
token=$(tenant -n kube-system get secret holdfast-prober -o 'go-template={{.data.token | base64decode}}')
ca=$(tenant -n kube-system get secret holdfast-prober -o 'jsonpath={.data.ca\.crt}')

# Server-side, or kubectl would copy the token into an annotation.
kubectl apply --server-side -f - <<EOF
apiVersion: v1
kind: Secret
metadata:
  namespace: "$namespace"
  name: "holdfast-$name"
  labels: {holdfast.dev/tenant: "$name"}
stringData:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: tenant
    contexts: [{name: tenant, context: {cluster: tenant, user: prober}}]
    clusters: [{name: tenant, cluster: {server: "$server", certificate-authority-data: "$ca"}}]
    users: [{name: prober, user: {token: "$token"}}]
EOF
