package cli

import (
	"bufio"
	"fmt"

	"github.com/spf13/cobra"

	"headway/syncer/offline"
)

func renderCommand() *cobra.Command {
	var appFile, setFile string
	var options offline.RenderOptions
	cmd := &cobra.Command{
		Use:   "render [--app FILE | --set FILE] DIR",
		Short: "Print what a directory, an Application or an ApplicationSet renders to, with no cluster",
		Long: `Print what a directory or an Application renders to, as YAML, with the controller's own code.

It reads the files on disk, committed or not. Without --app, DIR is the directory to render, and the
git checkout around it is the repository. With --app, DIR stands in for the Application's repository.
Remote bases, charts and other repositories are fetched, with no credentials.

With --set it prints the Applications that the sets in FILE would make, and DIR stands in for their
repository. FILE may also hold cluster Secrets, and the Secrets and ConfigMaps that generators name.`,
		Example: "  headway render apps/shop\n  headway render --app apps/shop.yaml --kube-version 1.34.0 .\n  headway render --set sets/services.yaml .",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var rendered offline.Rendered
			switch {
			case setFile != "":
				rendered, err = offline.RenderSets(cmd.Context(), setFile, args[0])
			case appFile != "":
				rendered, err = offline.RenderApp(cmd.Context(), appFile, args[0], options)
			default:
				rendered, err = offline.RenderDirectory(cmd.Context(), args[0], options)
			}
			if err != nil {
				return err
			}
			for _, warning := range rendered.Warnings() {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", inert(warning))
			}
			out := bufio.NewWriter(cmd.OutOrStdout())
			if err := rendered.WriteYAML(out); err != nil {
				return err
			}
			return out.Flush()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&appFile, "app", "", "render the Application in this file")
	flags.StringVar(&options.KubeVersion, "kube-version", "", "the Kubernetes version that charts see")
	flags.StringVar(&options.KustomizeBuildOptions, "kustomize-build-options", "", `as kustomize.buildOptions in argocd-cm, such as "--enable-helm"`)
	flags.StringVar(&setFile, "set", "", "print the Applications of the ApplicationSets in this file")
	cmd.MarkFlagsMutuallyExclusive("app", "set")
	return cmd
}
