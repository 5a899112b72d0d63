package settings

import (
	"io"
	"path"

	"github.com/spf13/pflag"

	"headway/syncer/api"
)

// Provider is a cloud, as argocd-k8s-auth names it.
type Provider string

// The providers.
const (
	AWS    Provider = "aws"
	Google Provider = "gcp"
	Azure  Provider = "azure"
)

// CloudIdentity is how a cluster is signed in to through its cloud. Provider is empty if it is not.
type CloudIdentity struct {
	Provider Provider
	api.AWSConfig
	// Env is that of the execProviderConfig. It can hold credentials.
	Env map[string]string
}

// cloudIdentityOf reads awsAuthConfig, or the command line of argocd-k8s-auth, whose work Headway does itself.
func cloudIdentityOf(config *api.ClusterConfig, keys *secretKeys) (id CloudIdentity) {
	switch exec := config.Exec; {
	case config.AWS != nil:
		id = CloudIdentity{Provider: AWS, AWSConfig: *config.AWS}
	case exec != nil && path.Base(exec.Command) == "argocd-k8s-auth":
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.SetOutput(io.Discard)
		flags.StringVar(&id.ClusterName, "cluster-name", "", "")
		flags.StringVar(&id.RoleARN, "role-arn", "", "")
		flags.StringVar(&id.Profile, "profile", "", "")
		err := flags.Parse(exec.Args)
		if id.Provider, id.Env = Provider(flags.Arg(0)), exec.Env; err != nil || id.Provider != AWS && id.Provider != Google && id.Provider != Azure {
			keys.fail("the args of argocd-k8s-auth must be gcp, azure, or aws with --cluster-name, --role-arn and --profile")
		}
	}
	if id.Provider == AWS && id.ClusterName == "" {
		keys.fail("EKS needs the cluster's name: awsAuthConfig.clusterName, or --cluster-name")
	}
	return id
}

// AzureIdentity is the pod's workload identity, or a service principal.
type AzureIdentity struct {
	WorkloadIdentity                            bool
	TenantID, ClientID, ClientSecret, Authority string
}

func readAzureIdentity(keys *secretKeys) AzureIdentity {
	id := AzureIdentity{
		WorkloadIdentity: keys.flag("useAzureWorkloadIdentity"), Authority: keys.text("azureActiveDirectoryEndpoint"),
		TenantID: keys.text("azureServicePrincipalTenantId"), ClientID: keys.text("azureServicePrincipalClientId"),
		ClientSecret: keys.text("azureServicePrincipalClientSecret"),
	}
	if id.ClientSecret != "" && (id.TenantID == "" || id.ClientID == "") {
		keys.fail("azureServicePrincipalClientSecret needs azureServicePrincipalClientId and azureServicePrincipalTenantId")
	}
	return id
}
