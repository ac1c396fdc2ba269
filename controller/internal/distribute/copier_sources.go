package distribute

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/dockerconfig"
	"bootlace/controller/api/proxy"
)

func (n Needs) has(k copyKind) bool {
	return k == imagePullCopy && n.PullSecret || k == proxyCopy && n.Proxy || k == caCopy && n.CA
}

// ownersOf returns the owners of a copy in a stable order. None is its controller,
// and none waits for its deletion.
func ownersOf(consumers []Consumer, k copyKind) []metav1.OwnerReference {
	var owners []metav1.OwnerReference
	for _, c := range consumers {
		if c.Needs.has(k) {
			owners = append(owners, metav1.OwnerReference{APIVersion: c.Owner.APIVersion, Kind: c.Owner.Kind, Name: c.Owner.Name, UID: c.Owner.UID})
		}
	}
	slices.SortFunc(owners, func(a, b metav1.OwnerReference) int { return cmp.Compare(a.UID, b.UID) })
	return slices.Compact(owners)
}

// imagePullSource is the latest knowledge of one of the imagePullSecrets.
type imagePullSource struct {
	read bool
	// settled means that lastGood is its last good content, or that it was seen not to exist.
	settled  bool
	lastGood credentials
	problem  string
}

// next takes in what a watch saw. Only a deletion withdraws the credentials.
func (s imagePullSource) next(name string, seen *object, err error) imagePullSource {
	latest := readSource(name+" (chart value imagePullSecrets)", seen, err, parseCredentials(dockerconfig.MaxSize))
	return imagePullSource{read: true, settled: s.settled || latest.verdict != unusable, lastGood: latest.or(s.lastGood), problem: latest.problem}
}

// copySources is all that copies are made from.
type copySources struct {
	pullSecrets []imagePullSource
	// set means that proxy and caBundle are known.
	set      bool
	proxy    proxy.Settings
	caBundle []byte
}

func (s copySources) known(k copyKind) bool {
	if k == imagePullCopy {
		return !slices.ContainsFunc(s.pullSecrets, func(p imagePullSource) bool { return !p.read })
	}
	return s.set
}

func (s copySources) merged() (config dockerconfig.Config, conflicts []string) {
	configs := make([]dockerconfig.Config, len(s.pullSecrets))
	for i, p := range s.pullSecrets {
		configs[i] = p.lastGood.value
	}
	return dockerconfig.Union(configs...)
}

// problem is the first with any of the imagePullSecrets.
func (s copySources) problem() (first string) {
	for _, p := range s.pullSecrets {
		first = cmp.Or(first, p.problem)
	}
	return first
}

func (s copySources) needs(pod corev1.PodSpec) (needs Needs, known bool) {
	if !s.known(imagePullCopy) || !s.set {
		return Needs{}, false
	}
	config, _ := s.merged()
	return Needs{PullSecret: !config.ForImages(ImagesOf(&pod)...).IsZero(), Proxy: s.proxy != proxy.Settings{}, CA: len(s.caBundle) > 0}, true
}

// ImagesOf returns all that the kubelet pulls for a pod.
func ImagesOf(pod *corev1.PodSpec) (images []string) {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		images = append(images, container.Image)
	}
	for _, volume := range pod.Volumes {
		if volume.Image != nil {
			images = append(images, volume.Image.Reference)
		}
	}
	return images
}

// files returns what a copy should hold, given what it holds now. With nothing, it should not exist.
func (s copySources) files(k copyKind, live files, narrow func(dockerconfig.Config) dockerconfig.Config) files {
	switch {
	case !s.known(k):
		return live
	case k == proxyCopy:
		return s.proxy.Data()
	case k == caCopy:
		return bundleFiles(s.caBundle)
	}
	config, _ := s.merged()
	// Of a source that has been broken since the controller started, only the copy has the last good entries.
	if slices.ContainsFunc(s.pullSecrets, func(p imagePullSource) bool { return !p.settled }) {
		copied, _, _ := parseCredentials(dockerconfig.MaxSize)(live)
		config, _ = dockerconfig.Union(config, copied.value)
	}
	if config = narrow(config); config.IsZero() {
		return nil
	}
	return files{corev1.DockerConfigJsonKey: config.Marshal()}
}

// state reports on one copy to a consumer that needs it.
func (s copySources) state(k copyKind, wanted files, result outcome, owned bool) CopyState {
	switch {
	case result.problem != "":
		return CopyState{Problem: result.problem}
	case owned && len(result.files) > 0 && maps.EqualFunc(result.files, wanted, bytes.Equal):
		return CopyState{Ready: true}
	case !s.known(k) || len(wanted) > 0:
		return CopyState{}
	case k == imagePullCopy && s.problem() != "":
		return CopyState{Problem: s.problem()}
	default:
		return CopyState{Ready: true} // The value has been unset, so there is nothing to wait for.
	}
}
