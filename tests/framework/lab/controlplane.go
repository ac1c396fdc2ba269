//go:build linux

package lab

import (
	"errors"
	"os"
	"path/filepath"

	"bootlace/tests/framework/apiserver"
	"bootlace/tests/framework/lab/labinit"
)

// Addresses within the lab.
const (
	etcdAddress    = "127.0.0.1:2379"
	apiAddress     = labinit.Gateway + ":443"
	witnessAddress = "127.0.0.1:" + witnessPort
	witnessPort    = "6443"
)

const apiServerName = "kube-apiserver"

// auditPolicy keeps the body of each write, except those that hold credentials
// by design, or are large or frequent and hold only fixed text. Of reads, it notes
// those by the ServiceAccounts of the release's namespace.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - {group: "", resources: [secrets]}
      - {group: authentication.k8s.io}
      - {group: apiextensions.k8s.io}
      - {group: coordination.k8s.io}
      - {group: config.openshift.io}
  - level: Request
    verbs: [create, update, patch, delete, deletecollection]
  - level: Metadata
    userGroups: ["system:serviceaccounts:` + Namespace + `"]
`

// controlPlane writes the files of the control plane, and returns its programs.
func (l *Lab) controlPlane() ([]labinit.Service, error) {
	file := func(name string) string { return l.dir.Path("control-plane", name) }
	server, serverErr := l.clusterCA.Server(labinit.Gateway, labinit.APIService, "127.0.0.1")
	admin, adminErr := l.clusterCA.Client("kube-apiserver", "system:masters")
	signer, signerErr := l.clusterCA.Client("service-accounts")
	if err := errors.Join(serverErr, adminErr, signerErr, os.MkdirAll(file(""), 0o700)); err != nil {
		return nil, err
	}
	err := errors.Join(
		l.clusterCA.Write(file("ca")), server.Write(file("server")), admin.Write(file("admin")), signer.Write(file("signer")),
		apiserver.WriteKubeconfig(file("controller-manager.conf"), apiAddress, l.clusterCA, "system:kube-controller-manager", "system:masters"),
		apiserver.WriteKubeconfig(file("scheduler.conf"), apiAddress, l.clusterCA, "system:kube-scheduler", "system:masters"),
		os.WriteFile(file("audit.yaml"), []byte(auditPolicy), 0o600),
	)
	apiServer := func(own ...string) labinit.Service {
		return l.service(apiServerName, etcdAddress, append(own,
			"--etcd-servers=http://"+etcdAddress,
			"--advertise-address="+labinit.Gateway,
			"--service-cluster-ip-range="+labinit.ServiceRange,
			"--tls-cert-file="+file("server.crt"),
			"--tls-private-key-file="+file("server.key"),
			"--client-ca-file="+file("ca.crt"),
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+file("signer.key"),
			"--service-account-signing-key-file="+file("signer.key"),
			"--kubelet-client-certificate="+file("admin.crt"),
			"--kubelet-client-key="+file("admin.key"),
			"--kubelet-preferred-address-types=InternalIP",
			"--authorization-mode=Node,RBAC",
			"--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
			"--allow-privileged",
		)...)
	}
	services := []labinit.Service{
		l.service("etcd", "", "--data-dir="+l.dir.Memory("etcd"), "--logger=zap"),
		apiServer("--secure-port=443", "--audit-policy-file="+file("audit.yaml"), "--audit-log-path="+l.AuditLog()),
		l.service("kube-controller-manager", apiAddress,
			"--kubeconfig="+file("controller-manager.conf"),
			"--service-account-private-key-file="+file("signer.key"),
			"--root-ca-file="+file("ca.crt"),
			"--flex-volume-plugin-dir="+l.dir.Memory("flex-volumes"),
			"--leader-elect=false",
			"--secure-port=0",
		),
		l.service("kube-scheduler", apiAddress, "--kubeconfig="+file("scheduler.conf"), "--leader-elect=false", "--secure-port=0"),
	}
	if l.chaos {
		witness := apiServer("--bind-address=127.0.0.1", "--secure-port="+witnessPort,
			"--endpoint-reconciler-type=none", "--feature-gates=APIServerIdentity=false")
		witness.Name = "witness"
		services = append(services, witness)
	}
	return services, err
}

// apiAddresses lists the API servers, first the one for callers outside the lab.
func (l *Lab) apiAddresses() []string {
	if l.chaos {
		return []string{witnessAddress, apiAddress}
	}
	return []string{apiAddress}
}

func (l *Lab) service(program, after string, args ...string) labinit.Service {
	return labinit.Service{Name: program, After: after, Command: append([]string{filepath.Join(l.bin, program)}, args...)}
}
