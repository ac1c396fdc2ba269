package distribute

import (
	"cmp"
	"fmt"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/pullsecret"
)

// injectedKey is where OpenShift puts its bundle.
const injectedKey = "ca-bundle.crt"

// bundle is CA certificates as plain PEM.
type bundle = entry[[]byte]

type caMount = mount[[]byte, bundle, State[[]byte]]

// newCAMount publishes a cleaned copy of the chart's trustedCA, or else of the bundle
// that OpenShift injects. With neither, the copy is empty.
func newCAMount(e env) *caMount {
	hash := func(live files) string { return pullsecret.Hash(live[cabundle.Key]) }
	m := newMount(e, configMapKind, cabundle.ConfigMapName, singleValue(parseBundle(cabundle.Key), bundleFiles, hash))
	m.status.Pending = true
	if name := cmp.Or(e.options.TrustedCAConfigMap, e.options.InjectedCAConfigMap); name != "" {
		from := e.store(configMapKind, e.options.Namespace, name)
		m.feeds = append(m.feeds, newFeed(from, func(seen *object, err error) source[[]byte] { return e.readCA(from, seen, err) }))
	}
	return m
}

func (e env) readCA(from store, seen *object, err error) source[[]byte] {
	switch {
	case e.options.TrustedCAConfigMap != "":
		return readSource(from.String()+" (chart value trustedCA)", seen, err, parseBundle(e.options.TrustedCAKey)).required()
	case err == nil && (seen == nil || seen.files[injectedKey] == nil):
		return source[[]byte]{} // Only OpenShift fills it.
	default:
		return readSource(from.String()+" (the cluster's injected CA bundle)", seen, err, parseBundle(injectedKey))
	}
}

func parseBundle(key string) parser[[]byte] {
	return func(configMap files) (bundle, []string, error) {
		file, ok := configMap[key]
		if !ok {
			return bundle{}, nil, fmt.Errorf("it has no key %q", key)
		}
		cleaned, warnings, err := cabundle.Parse(file)
		return bundle{value: cleaned, hash: pullsecret.Hash(cleaned)}, warnings, err
	}
}

func bundleFiles(certificates []byte) files {
	if len(certificates) == 0 {
		return nil
	}
	return files{cabundle.Key: certificates}
}
