package bootcauth

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"bootlace/controller/api/proxy"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
)

const (
	// proxyFile is an environment file that only root can read. A unit's own
	// Environment would show the proxy's password to every user.
	proxyFile = host.RunDir + "/proxy.env"
	// hashPrefix begins its first line, a comment with the settings' hash.
	hashPrefix = "# "
)

var proxyKeys = []string{proxy.HTTPProxyKey, proxy.HTTPSProxyKey, proxy.NoProxyKey}

// ProxyFile returns the file with the proxy settings in force, or "" if there are none.
func (s *Store) ProxyFile() string {
	if _, err := s.Disk.Lstat(proxyFile); err != nil {
		return ""
	}
	return proxyFile
}

func (s *Store) syncProxy(want string) (inForce string, err error) {
	current, err := hostfile.Read(s.Disk, proxyFile)
	if err != nil {
		return "", err
	}
	firstLine, _, _ := bytes.Cut(current, []byte("\n"))
	if inForce = strings.TrimPrefix(string(firstLine), hashPrefix); inForce == want {
		return inForce, nil
	}
	if want == "" {
		if err := hostfile.Remove(s.Disk, proxyFile); err != nil {
			return inForce, err
		}
		return "", nil
	}

	data := map[string][]byte{}
	for _, key := range proxyKeys {
		if data[key], err = hostfile.Read(s.Pod, path.Join(proxy.MountPath, key)); err != nil {
			return inForce, err
		}
	}
	if s.keyed(proxy.MountPath, proxy.FromData(data).Hash()) != want {
		return inForce, nil
	}
	if err := hostfile.Write(s.Disk, proxyFile, environmentFile(want, data), 0o600); err != nil {
		return inForce, err
	}
	return want, nil
}

// environmentFile sets every variable, in both cases, so that none of systemd's
// own defaults is mixed in.
func environmentFile(hash string, data map[string][]byte) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
	file := []byte(hashPrefix + hash + "\n")
	for _, key := range proxyKeys {
		for _, name := range []string{key, strings.ToLower(key)} {
			file = fmt.Appendf(file, "%s=\"%s\"\n", name, quote.Replace(string(data[key])))
		}
	}
	return file
}
