package doctor

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/internal/plugin/view"
)

// kubeletLabels are those in Kubernetes' own domains that NodeRestriction lets a kubelet set,
// beside all under kubelet.kubernetes.io and node.kubernetes.io.
var kubeletLabels = []string{
	corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, "beta.kubernetes.io/os", "beta.kubernetes.io/arch", corev1.LabelInstanceType,
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
}

func kubeletMaySet(key string) bool {
	prefix, _, prefixed := strings.Cut(key, "/")
	within := func(domain string) bool {
		return prefixed && (prefix == domain || strings.HasSuffix(prefix, "."+domain))
	}
	return !within("kubernetes.io") && !within("k8s.io") || within("kubelet.kubernetes.io") || within("node.kubernetes.io") || slices.Contains(kubeletLabels, key)
}

// neededLabels returns the keys that a node must have to be selected.
func neededLabels(selector *metav1.LabelSelector) []string {
	keys := slices.Sorted(maps.Keys(selector.MatchLabels))
	for _, requirement := range selector.MatchExpressions {
		if requirement.Operator == metav1.LabelSelectorOpIn || requirement.Operator == metav1.LabelSelectorOpExists {
			keys = append(keys, requirement.Key)
		}
	}
	return keys
}

func checkSelectors(f *Facts) Check {
	c := Check{Name: "Selectors"}
	c.lacks(f.Pools.Err)
	var joinable []string
	for _, pool := range f.Pools.Value {
		selector := &pool.Spec.NodeSelector
		switch keys := neededLabels(selector); {
		case len(selector.MatchLabels)+len(selector.MatchExpressions) == 0:
			c.warn(Finding{
				Problem: "the nodeSelector of pool " + pool.Name + " is empty, and selects every node, the control plane included",
				Remedy:  "If that is meant, write matchLabels: {kubernetes.io/os: linux}. If not, its labels may have stood under a key other than matchLabels",
			})
		case len(selector.MatchExpressions) == 0 && slices.Equal(keys, []string{corev1.LabelOSStable}):
			// Every node is in it already.
		case !slices.ContainsFunc(keys, func(key string) bool { return !kubeletMaySet(key) }):
			joinable = append(joinable, pool.Name+" ("+metav1.FormatLabelSelector(selector)+")")
		}
	}
	if len(joinable) > 0 {
		c.warn(Finding{
			Problem: "root on any node can give it the labels that select it into " + names(joinable) + ", and so read the pull secrets",
			Remedy:  "Select by a label under node-restriction.kubernetes.io/, which no kubelet may set",
		})
	}
	return c.conclude(view.Plural(len(f.Pools.Value), "selector") + " checked")
}
