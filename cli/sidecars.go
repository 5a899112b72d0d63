package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"headway/syncer/sidecar"
	"headway/web/dex"
)

// argumentsOf lets the binary stand in for Argo CD's under the names that its manifests call.
func argumentsOf(commandLine []string) []string {
	switch name, args := filepath.Base(commandLine[0]), commandLine[1:]; {
	case name == "argocd-cmp-server":
		return append([]string{"plugin-server"}, args...)
	case name == "argocd-dex" && len(args) > 0 && args[0] == "rundex":
		return append([]string{"dex"}, args[1:]...)
	default:
		return args
	}
}

func sidecarLog(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
}

func pluginServerCommand() *cobra.Command {
	var configDir string
	cmd := &cobra.Command{
		Use: "plugin-server", Short: "Run a config management plugin, as a sidecar", Args: cobra.NoArgs,
		// Argo CD's server has flags for its log and its traces.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return sidecar.Serve(cmd.Context(), configDir, sidecarLog(cmd))
		},
	}
	cmd.Flags().StringVar(&configDir, "config-dir-path", sidecar.DefaultConfigDir(), "directory of plugin.yaml; $ARGOCD_PLUGINCONFIGFILEPATH sets it too")
	return cmd
}

func dexCommand() *cobra.Command {
	rules, overrides, o := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}, dex.RunOptions{}
	cmd := &cobra.Command{
		Use: "dex", Short: "Run the dex program with dex.config, and restart it when that changes", Args: cobra.NoArgs,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			cluster := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
			if o.REST, err = cluster.ClientConfig(); err != nil {
				return err
			}
			if o.Namespace, _, err = cluster.Namespace(); err != nil {
				return err
			}
			o.Plaintext = o.Plaintext || os.Getenv("ARGOCD_DEX_SERVER_DISABLE_TLS") == "true"
			return dex.Run(cmd.Context(), o, sidecarLog(cmd))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "kubeconfig of the control cluster (default $KUBECONFIG, ~/.kube/config, or the pod's own account)")
	flags.StringVar(&overrides.Context.Namespace, "namespace", "", "namespace of argocd-cm (default the pod's own)")
	flags.StringVar(&o.Listen, "listen", "0.0.0.0:5556", "address of Dex")
	flags.BoolVar(&o.Plaintext, "disable-tls", false, "serve plain HTTP")
	return cmd
}

func copyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "copy PATH", Short: "Copy this binary to a shared volume, as an init container whose image has no cp", Args: arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := copySelf(args[0]); err != nil {
				return fmt.Errorf("copy the binary: %w", err)
			}
			return nil
		},
	}
}

// copySelf replaces the file at once, as an earlier copy may be running.
func copySelf(to string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	from, err := os.Open(self)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	copied, err := os.CreateTemp(filepath.Dir(to), ".headway-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(copied.Name()) }()
	_, err = io.Copy(copied, from)
	if err = errors.Join(err, copied.Chmod(0o755), copied.Close()); err != nil {
		return err
	}
	return os.Rename(copied.Name(), to)
}
