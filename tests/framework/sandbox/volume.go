package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const dataLink = "..data"

// mountVolumes brings the Secret and ConfigMap mounts of a pod's container up to
// date, under root.
func mountVolumes(ctx context.Context, api client.Client, pod *corev1.Pod, root string) error {
	sources := volumeSources(pod)
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		source := sources[mount.Name]
		if source.Secret == nil && source.ConfigMap == nil {
			continue
		}
		files, err := readVolume(ctx, api, pod.Namespace, source)
		if err != nil {
			return fmt.Errorf("volume %s: %w", mount.Name, err)
		}
		if err := project(filepath.Join(root, mount.MountPath), files); err != nil {
			return err
		}
	}
	return nil
}

// mountHostPaths links a pod's hostPath mounts into root, so that its container
// sees no more of the host than the pod asks for.
func mountHostPaths(pod *corev1.Pod, hostRoot, root string) error {
	sources := volumeSources(pod)
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		source := sources[mount.Name].HostPath
		if source == nil {
			continue
		}
		link := filepath.Join(root, mount.MountPath)
		if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
			return err
		}
		if err := os.Symlink(filepath.Join(hostRoot, source.Path), link); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func volumeSources(pod *corev1.Pod) map[string]corev1.VolumeSource {
	sources := map[string]corev1.VolumeSource{}
	for _, volume := range pod.Spec.Volumes {
		sources[volume.Name] = volume.VolumeSource
	}
	return sources
}

func readVolume(ctx context.Context, api client.Client, namespace string, source corev1.VolumeSource) (map[string]string, error) {
	if source.ConfigMap != nil {
		var configMap corev1.ConfigMap
		err := api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: source.ConfigMap.Name}, &configMap)
		for _, item := range source.ConfigMap.Items {
			if content, has := configMap.Data[item.Key]; has {
				configMap.Data[item.Path] = content
			}
		}
		return configMap.Data, unlessOptional(err, source.ConfigMap.Optional)
	}
	var secret corev1.Secret
	err := api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: source.Secret.SecretName}, &secret)
	files := map[string]string{}
	for key, value := range secret.Data {
		files[key] = string(value)
	}
	return files, unlessOptional(err, source.Secret.Optional)
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && optional != nil && *optional {
		return nil
	}
	return err
}

// project writes files the way the kubelet does: into a new hidden folder, which
// one rename of the ..data link makes current. The visible names link through it.
func project(dir string, files map[string]string) error {
	// The folder is named after its content, so the link tells whether anything has changed.
	hidden := fmt.Sprintf("..%x", sha256.Sum256(fmt.Appendf(nil, "%q", files)))
	if current, _ := os.Readlink(filepath.Join(dir, dataLink)); current == hidden {
		return nil
	}
	errs := []error{os.MkdirAll(filepath.Join(dir, hidden), 0o755)}
	for name, content := range files {
		errs = append(errs, os.WriteFile(filepath.Join(dir, hidden, name), []byte(content), 0o644))
	}
	pending := filepath.Join(dir, dataLink+"_tmp")
	errs = append(errs, os.Symlink(hidden, pending), os.Rename(pending, filepath.Join(dir, dataLink)))
	for name := range files {
		if err := os.Symlink(filepath.Join(dataLink, name), filepath.Join(dir, name)); !errors.Is(err, fs.ErrExist) {
			errs = append(errs, err)
		}
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if _, wanted := files[entry.Name()]; !wanted && entry.Name() != dataLink && entry.Name() != hidden {
			errs = append(errs, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(append(errs, err)...)
}
