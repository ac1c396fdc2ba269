# A Ceph cluster: one node at a time, and only while Ceph is healthy. It needs `storage` in the
# chart's hookNamespaces, an image with the ceph command, and a Secret ceph-admin with ceph.conf and a keyring.
# The pool comes last, so that it finds its hooks.
---
# If this fails, the node is passed over, and the next one asks again.
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: storage, name: wait-healthy}
spec:
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      activeDeadlineSeconds: 3600
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ceph
              image: registry.example/ceph:stable
              command: [sh, -c, "until ceph health | grep -q ^HEALTH_OK; do sleep 10; done"]
              volumeMounts: [{name: ceph, mountPath: /etc/ceph, readOnly: true}]
          volumes: [{name: ceph, secret: {secretName: ceph-admin}}]
---
# For this host's OSDs alone. Its CRUSH bucket must have the Node's name.
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: storage, name: set-noout}
spec:
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      activeDeadlineSeconds: 300
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ceph
              image: registry.example/ceph:stable
              command: [ceph, osd, set-group, noout, $(BOOTLACE_NODE)]
              volumeMounts: [{name: ceph, mountPath: /etc/ceph, readOnly: true}]
          volumes: [{name: ceph, secret: {secretName: ceph-admin}}]
---
# Also after a failure, so that Ceph moves the data of a host that stays down.
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: storage, name: unset-noout}
spec:
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      activeDeadlineSeconds: 300
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ceph
              image: registry.example/ceph:stable
              command: [ceph, osd, unset-group, noout, $(BOOTLACE_NODE)]
              volumeMounts: [{name: ceph, mountPath: /etc/ceph, readOnly: true}]
          volumes: [{name: ceph, secret: {secretName: ceph-admin}}]
---
apiVersion: node.bootc.dev/v1alpha1
kind: BootcNodePool
metadata:
  name: storage
spec:
  nodeSelector:
    matchLabels: {node-restriction.kubernetes.io/role: storage}
  image:
    ref: registry.example/prod/os:stable
  pullSecretRef: {namespace: team-a, name: os-pull}
  rollout:
    maxUnavailable: 1
    # Downloads share disks and links with replication.
    maxStaging: 2
    # Machines with many disks are slow to boot.
    rebootTimeoutSeconds: 3600
  disruption:
    drain:
      # Scratch data stops the drain rather than being lost.
      deleteEmptyDirData: false
  # Health is asked for before each drain. A postReboot hook would wait in vain, since
  # the node is still cordoned then, and the pods of its OSDs cannot start.
  hooks:
    preDrain:
      - {namespace: storage, cronJob: wait-healthy}
      - {namespace: storage, cronJob: set-noout}
    finally:
      - {namespace: storage, cronJob: unset-noout}
