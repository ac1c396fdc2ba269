# A few machines at home: follow a public image, reboot at night, and undo a bad
# update without being woken.
apiVersion: node.bootc.dev/v1alpha1
kind: BootcNodePool
metadata:
  name: home-lab
spec:
  # Every node, the control plane included. A cluster of one node works too.
  nodeSelector:
    matchLabels: {kubernetes.io/os: linux}
  image:
    ref: registry.example/home/os:latest
  rollout:
    windows:
      - {start: "03:00", end: "05:00", timeZone: Europe/London}
    onFailure: RollBack
  disruption:
    # Skips the firmware when the kernel has not changed.
    rebootPolicy: AllowSoftReboot
    drain:
      # With one replica of everything, a disruption budget would block for ever.
      # Pods stay where they are, and go down with their node.
      mode: None
