package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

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
	previous, before, err := readProjection(dir)
	if err != nil || (previous != "" && maps.Equal(before, files)) {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	next, err := os.MkdirTemp(dir, time.Now().UTC().Format("..2006_01_02_15_04_05."))
	if err != nil {
		return err
	}
	var errs []error
	for name, content := range files {
		errs = append(errs, os.WriteFile(filepath.Join(next, name), []byte(content), 0o644))
	}
	pending := filepath.Join(dir, dataLink+"_tmp")
	errs = append(errs, os.Symlink(filepath.Base(next), pending), os.Rename(pending, filepath.Join(dir, dataLink)))
	for name := range files {
		if _, had := before[name]; !had {
			errs = append(errs, os.Symlink(filepath.Join(dataLink, name), filepath.Join(dir, name)))
		}
	}
	for name := range before {
		if _, has := files[name]; !has {
			errs = append(errs, os.Remove(filepath.Join(dir, name)))
		}
	}
	if previous != "" {
		errs = append(errs, os.RemoveAll(previous))
	}
	return errors.Join(errs...)
}

// readProjection returns the current hidden folder, if there is one, and its files.
func readProjection(dir string) (string, map[string]string, error) {
	current, err := filepath.EvalSymlinks(filepath.Join(dir, dataLink))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, nil
	}
	if err != nil {
		return "", nil, err
	}
	entries, err := os.ReadDir(current)
	if err != nil {
		return "", nil, err
	}
	files := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(current, entry.Name()))
		if err != nil {
			return "", nil, err
		}
		files[entry.Name()] = string(content)
	}
	return current, files, nil
}
