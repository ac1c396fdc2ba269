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

type caMount = mount[source[[]byte], bundle, State[[]byte]]

// newCAMount publishes a cleaned copy of the chart's trustedCA, or else of the bundle
// that OpenShift injects. With neither, the copy is empty.
func newCAMount(e env) *caMount {
	m := &caMount{
		env: e, publisher: e.daemonPublisher(configMapKind, cabundle.ConfigMapName), status: pending[[]byte](),
		adopt: func(live files) bundle {
			adopted, _, _ := parseBundle(cabundle.Key)(live) // A copy that does not parse leaves nothing to adopt.
			return adopted
		},
		next:   source[[]byte].or,
		encode: func(b bundle) files { return bundleFiles(b.value) },
		report: func(s source[[]byte], wanted, lastGood bundle, result outcome) State[[]byte] {
			return s.state(wanted, lastGood, pullsecret.Hash(result.files[cabundle.Key]), result)
		},
	}
	if name := cmp.Or(e.options.TrustedCAConfigMap, e.options.InjectedCAConfigMap); name != "" {
		from := e.store(configMapKind, e.options.Namespace, name)
		m.sources.verdict = unread
		m.watches = append(m.watches, from.watch(func(seen *object, err error) {
			latest := e.readCA(from, seen, err)
			m.update(func() { m.sources = latest })
		}))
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
