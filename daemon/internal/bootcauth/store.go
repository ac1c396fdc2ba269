// Package bootcauth gives bootc the pull secrets, the trusted CA certificates and
// the proxy, from the pod's volumes, and takes them away again.
package bootcauth

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/pullsecret"
	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
)

// AuthFile is the first place in which bootc looks for credentials.
const AuthFile = host.OstreeDir + "/auth.json"

// labelOf names the content of AuthFile.
func labelOf(h decide.CredentialHashes) string {
	return strings.TrimSuffix(h.PullSecret+"+"+h.Global, "+")
}

// HostReader reads the host's files that the pod does not mount.
type HostReader interface {
	ReadFile(ctx context.Context, hostPath string) (data []byte, found bool, err error)
}

// Store is the credentials on one host. It is not safe for concurrent use.
type Store struct {
	// Disk is the host's files, and Pod the daemon's own, among which are its volumes.
	Disk, Pod host.Disk
	Commands  HostReader

	installed *installedFile
	// settled is whether the last Sync is known to have run to its end.
	settled bool
}

// Sync makes the host's credentials those that spec asks for, and returns what is
// in force afterwards. Where a volume lags behind spec, the host keeps what it has.
// The zero spec removes all that is ours.
func (s *Store) Sync(ctx context.Context, spec v1alpha1.BootcNodeSpec) (decide.CredentialHashes, error) {
	var recoverErr error
	if !s.settled {
		recoverErr = errors.Join(s.authFile(ctx).Recover(), hostfile.Recover(s.Disk, caFile, proxyFile))
	}
	want := decide.HashesOf(spec)
	label, authErr := s.syncAuth(ctx, spec.PullSecretRef, want)
	pullSecret, global, _ := strings.Cut(label, "+")
	trustedCA, caErr := s.syncCA(want.TrustedCA)
	proxy, proxyErr := s.syncProxy(want.Proxy)
	err := errors.Join(recoverErr, authErr, caErr, proxyErr)
	s.settled = err == nil
	return decide.CredentialHashes{PullSecret: pullSecret, Global: global, TrustedCA: trustedCA, Proxy: proxy}, err
}

// UndoCommands returns commands that give the host its auth file back, and take
// the proxy's password away, without a daemon.
func (s *Store) UndoCommands(ctx context.Context) ([][]string, error) {
	commands, err := s.authFile(ctx).RestoreCommands()
	if file := s.ProxyFile(); file != "" {
		commands = append(commands, []string{"rm", "-f", file})
	}
	return commands, err
}

// Secrets returns the passwords and tokens in AuthFile, to be kept out of messages.
func (s *Store) Secrets() []string {
	file, _ := hostfile.Read(s.Disk, AuthFile) // What we cannot read, we did not write.
	return decide.SecretsIn(file)
}

// syncAuth returns the label of what is in force.
func (s *Store) syncAuth(ctx context.Context, ref *v1alpha1.SecretReference, want decide.CredentialHashes) (inForce string, err error) {
	file := s.authFile(ctx)
	if labelOf(want) == "" {
		if err := file.Restore(); err != nil {
			state, _ := file.State() // If that fails too, nothing is known to be in force.
			return state.Label, fmt.Errorf("restoring %s: %w", AuthFile, err)
		}
		return "", nil
	}
	state, err := file.State()
	if err != nil {
		return "", err
	}
	layers, err := s.layers(ref, want)
	if layers == nil {
		return state.Label, err
	}
	base, err := s.hostsOwn(ctx, state.Original)
	if err != nil {
		return state.Label, err
	}
	merged := base.data
	for _, layer := range layers {
		if merged, err = layer.Overlay(merged); err != nil {
			return state.Label, fmt.Errorf("the host's %s: %w", base.path, err)
		}
	}
	if err := file.Write(state, merged, labelOf(want)); err != nil {
		return state.Label, err
	}
	return labelOf(want), nil
}

// layers returns the pull secrets, weakest first, or nil if a volume lags.
func (s *Store) layers(ref *v1alpha1.SecretReference, want decide.CredentialHashes) ([]dockerconfig.Config, error) {
	type source struct{ name, file, hash string }
	var sources []source
	if want.Global != "" {
		sources = append(sources, source{pullsecret.GlobalSecretName, path.Join(pullsecret.GlobalMountPath, pullsecret.GlobalKey), want.Global})
	}
	if want.PullSecret != "" {
		file := path.Join(pullsecret.MountPath, path.Base(pullsecret.Key(*ref)))
		sources = append(sources, source{ref.Namespace + "/" + ref.Name, file, want.PullSecret})
	}
	var layers []dockerconfig.Config
	for _, source := range sources {
		entry, err := hostfile.Read(s.Pod, source.file)
		if err != nil || s.keyed(path.Dir(source.file), pullsecret.Hash(entry)) != source.hash {
			return nil, err
		}
		config, _, err := dockerconfig.Parse(entry)
		if err != nil {
			return nil, fmt.Errorf("pull secret %s: %w", source.name, err)
		}
		layers = append(layers, config)
	}
	return layers, nil
}

// keyed returns a hash as the spec has it for the Secret in that volume.
func (s *Store) keyed(volume, hash string) string {
	key, _ := hostfile.Read(s.Pod, path.Join(volume, pullsecret.HashKey)) // Without it no hash matches, as for a volume that lags.
	return pullsecret.Keyed(key, hash)
}

func (s *Store) authFile(ctx context.Context) hostfile.BackedUp {
	return hostfile.BackedUp{
		Disk:   s.Disk,
		Path:   AuthFile,
		Record: path.Join(host.RunDir, "auth.undo"),
		Disown: func(changed, written, original []byte) ([]byte, error) {
			base, err := s.hostsOwn(ctx, original)
			return decide.Disown(changed, written, base.data), err
		},
	}
}
