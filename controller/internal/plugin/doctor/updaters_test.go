package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
)

func TestUpdatersAreKnownByWorkloadOrImage(t *testing.T) {
	for _, c := range []struct{ name, image, component, want string }{
		{"nightly-kured", "mirror.example/x", "", kured},
		{"reboots", "mirror.example:5000/kubereboot/kured:1.17", "", kured},
		{"manager", "mirror.example/bootc-operator@sha256:abc", "", bootcOperator},
		{"machine-config-daemon", "mirror.example/release@sha256:abc", "", machineConfig},
		{"kured-silencer", "mirror.example/kured/silencer", "", ""},
		{"bootc-operator", "mirror.example/bootc-operator", v1alpha1.ComponentDaemon, ""},
	} {
		template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: c.image}}}}
		template.Labels = map[string]string{v1alpha1.ComponentLabel: c.component}
		assert.Equal(t, c.want, recognize(c.name, template, kured, bootcOperator, machineConfig), c.name)
	}
}
