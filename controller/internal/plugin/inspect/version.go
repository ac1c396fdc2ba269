package inspect

import appsv1 "k8s.io/api/apps/v1"

// Version is the plugin's. It is that of Chart.yaml, unless `make plugin` has the linker set another.
var Version = "0.1.0"

// VersionOf returns a controller's version, which the chart gives its Deployment; empty if it has none.
func VersionOf(controller *appsv1.Deployment) string {
	return controller.Labels["app.kubernetes.io/version"]
}
