package control

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
)

// InstallCRDs creates the CRDs that are absent. It changes none that it finds.
func (c *Client) InstallCRDs(ctx context.Context, gate Gate, namespace string) error {
	files, err := fs.Glob(api.CRDs, "crds/*.yaml")
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := c.installCRD(ctx, gate, namespace, file); err != nil {
			return err
		}
	}
	return nil
}

// InstallDefaultProject creates the project that allows everything, unless one of its name exists.
func (c *Client) InstallDefaultProject(ctx context.Context, gate Gate, namespace string) (*unstructured.Unstructured, error) {
	project, err := c.Get(ctx, Key{Projects, namespace, api.DefaultProject})
	if apierrors.IsNotFound(err) {
		project, err = c.Create(ctx, gate, Projects, settings.DefaultProject(namespace))
	}
	if err != nil {
		return nil, fmt.Errorf("create the default project: %w", err)
	}
	return project, nil
}

// HasComparedApps reports whether a controller has been at work in the namespace before, going by its first Applications.
func (c *Client) HasComparedApps(ctx context.Context, namespace string) (bool, error) {
	list, err := c.dynamic.Resource(Applications).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 100})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("list the Applications: %w", err)
	}
	return slices.ContainsFunc(list.Items, func(app unstructured.Unstructured) bool {
		status, _, _ := unstructured.NestedString(app.Object, "status", "sync", "status")
		return status == string(api.Synced) || status == string(api.OutOfSync)
	}), nil
}

// installCRD goes by whether the kind is served, so that Headway needs no right to CRDs where they exist.
func (c *Client) installCRD(ctx context.Context, gate Gate, namespace, file string) error {
	text, err := api.CRDs.ReadFile(file)
	if err != nil {
		return err
	}
	crd := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(text, crd); err != nil {
		return err
	}
	resource := api.GroupVersion.WithResource(schema.ParseGroupResource(crd.GetName()).Resource)
	served := func(ctx context.Context) (bool, error) {
		_, err := c.dynamic.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil, err
	}
	if ok, err := served(ctx); ok || err != nil {
		return err
	}
	if _, err := c.Create(ctx, gate, crds, crd); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the CRD %s: %w", crd.GetName(), err)
	}
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, callTimeout, true, served); err != nil {
		return fmt.Errorf("wait for %s to be served: %w", crd.GetName(), err)
	}
	return nil
}
