package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"headway/syncer"
)

func adminCommand() *cobra.Command {
	var kubeconfig, namespace, dir string
	cmd := &cobra.Command{
		Use: "initial-password", Short: "Print the first password of admin", Args: arguments(0, 0),
		Example: "  kubectl -n argocd exec headway-0 -- headway admin initial-password",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flagsFromEnvironment(cmd.Flags()); err != nil {
				return err
			}
			password, err := initialPassword(cmd.Context(), kubeconfig, namespace, dir)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), inert(string(password)))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig of the control cluster (default $KUBECONFIG, ~/.kube/config, or the pod's own account)")
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "argocd", "namespace of the Applications, projects and settings")
	dataDirFlag(cmd.Flags(), &dir)
	return group("admin", "Work on the installation itself, with no sign-in", cmd)
}

// initialPassword reads the Secret, or else the file of a Headway that only observes, and so could not write one.
func initialPassword(ctx context.Context, kubeconfig, namespace, dir string) ([]byte, error) {
	config, err := loadKubeconfig(kubeconfig, "no cluster to ask: pass --kubeconfig, or set KUBECONFIG")
	if err != nil {
		return nil, err
	}
	client, err := corev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	secret, unread := client.Secrets(namespace).Get(ctx, syncer.InitialPasswordSecret, metav1.GetOptions{})
	if unread == nil {
		return secret.Data["password"], nil
	} else if !apierrors.IsNotFound(unread) && !apierrors.IsForbidden(unread) {
		return nil, unread
	}
	password, err := os.ReadFile(filepath.Join(dir, syncer.InitialPasswordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no first password in namespace %s (%w), nor in %s. Headway makes one at its first start, unless admin has a password already",
			namespace, unread, cmp.Or(dir, "a data directory"))
	}
	return password, err
}
