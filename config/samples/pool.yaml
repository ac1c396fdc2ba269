# Keeps the workers on whatever the tag "stable" points to.
# `kubectl explain bootcnodepool.spec` describes every field.
apiVersion: node.bootc.dev/v1alpha1
kind: BootcNodePool
metadata:
  name: workers
spec:
  # No kubelet may give itself a label of this domain, so no node can join by itself.
  nodeSelector:
    matchLabels:
      node-restriction.kubernetes.io/role: worker
  image:
    # A new digest behind the tag starts a rollout. Add @sha256:... to pin one.
    ref: registry.example/os:stable
  # Leave this out for a public image. The namespace must be Bootlace's own, or
  # be listed in the chart's pullSecretNamespaces.
  pullSecretRef:
    namespace: team-a
    name: os-pull
  rollout:
    # While true, nodes download the image, but none is drained or rebooted.
    paused: false
    # Nodes out of service at once, whoever took them out. Or "25%".
    maxUnavailable: 1
    # A longer drain marks its node Degraded. It never forces a reboot.
    drainTimeoutSeconds: 900
    # A node that is not back on the new image by then halts the rollout.
    rebootTimeoutSeconds: 1800
  disruption:
    # AllowSoftReboot restarts only userspace where bootc finds that enough.
    rebootPolicy: RebootOnly
