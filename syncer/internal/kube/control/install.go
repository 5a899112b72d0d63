package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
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
	project, err := c.Get(ctx, kube.Key{Resource: Projects, Namespace: namespace, Name: api.DefaultProject})
	if apierrors.IsNotFound(err) {
		project, err = c.Create(ctx, gate, Projects, settings.DefaultProject(namespace))
	}
	if err != nil {
		return nil, fmt.Errorf("create the default project: %w", err)
	}
	return project, nil
}

// errFound ends a list early.
var errFound = errors.New("found")

// HasComparedApps reports whether a controller has been at work in the namespace before.
func (c *Client) HasComparedApps(ctx context.Context, namespace string) (bool, error) {
	err := c.kube.List(ctx, kube.Key{Resource: Applications, Namespace: namespace}, metav1.ListOptions{}, func(app *unstructured.Unstructured) error {
		if status, _, _ := unstructured.NestedString(app.Object, "status", "sync", "status"); status == string(api.Synced) || status == string(api.OutOfSync) {
			return errFound
		}
		return nil
	})
	if err == nil || errors.Is(err, errFound) || apierrors.IsNotFound(err) {
		return errors.Is(err, errFound), nil
	}
	return false, fmt.Errorf("list the Applications: %w", err)
}

// installCRD goes by whether the kind is served, so that Headway needs no permission for CRDs where they exist.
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
		none := metav1.ListOptions{FieldSelector: "metadata.name=-"}
		err := c.kube.List(ctx, kube.Key{Resource: resource, Namespace: namespace}, none, func(*unstructured.Unstructured) error { return nil })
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
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 30*time.Second, true, served); err != nil {
		return fmt.Errorf("wait for %s to be served: %w", crd.GetName(), err)
	}
	return nil
}
