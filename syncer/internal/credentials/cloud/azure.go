package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azurecloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// The applications that Microsoft has in every tenant.
const (
	aksServer   = "6dae42f8-4368-4678-94ff-3960e28e3630"
	azureDevOps = "499b84ac-1321-427f-aa17-267ca6975798"
	// acrUser is the user name that goes with a registry's refresh token.
	acrUser = "00000000-0000-0000-0000-000000000000"
)

// The ways to sign in, as AAD_LOGIN_METHOD names them.
const (
	workloadIdentity = "workloadidentity"
	servicePrincipal = "spn"
	managedIdentity  = "msi"
)

// Azure is the identity that the variables describe. Unless they say otherwise, it is the pod's workload identity.
type Azure struct{ Env Env }

// ServicePrincipal returns an identity with a client secret. authority may be empty.
func ServicePrincipal(tenant, client, secret, authority string) Azure {
	return Azure{Env{
		"AAD_LOGIN_METHOD": servicePrincipal, "AZURE_TENANT_ID": tenant, "AZURE_AUTHORITY_HOST": authority,
		"AAD_SERVICE_PRINCIPAL_CLIENT_ID": client, "AAD_SERVICE_PRINCIPAL_CLIENT_SECRET": secret,
	}}
}

func (a Azure) client() string {
	return a.Env.get("AAD_SERVICE_PRINCIPAL_CLIENT_ID", "AZURE_CLIENT_ID")
}

func (a Azure) String() string {
	if a.client() == "" {
		return "the pod's Azure identity"
	}
	return "the Azure client " + a.client()
}

func (a Azure) credential() (azcore.TokenCredential, error) {
	national := map[string]azurecloud.Configuration{"azurechinacloud": azurecloud.AzureChina, "azureusgovernmentcloud": azurecloud.AzureGovernment}
	options := azcore.ClientOptions{Cloud: national[strings.ToLower(a.Env.get("AAD_ENVIRONMENT_NAME"))], Retry: policy.RetryOptions{MaxRetries: 1}}
	options.Cloud.ActiveDirectoryAuthorityHost = cmp.Or(a.Env.get("AZURE_AUTHORITY_HOST"), options.Cloud.ActiveDirectoryAuthorityHost)
	tenant, certificate := a.Env.get("AZURE_TENANT_ID"), a.Env.get("AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE", "AZURE_CLIENT_CERTIFICATE_PATH")
	secret := a.Env.get("AAD_SERVICE_PRINCIPAL_CLIENT_SECRET", "AZURE_CLIENT_SECRET")
	switch method := cmp.Or(a.Env.get("AAD_LOGIN_METHOD"), workloadIdentity); {
	case method == workloadIdentity:
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: true, TenantID: tenant, ClientID: a.client(), TokenFilePath: a.Env.get("AZURE_FEDERATED_TOKEN_FILE"),
		})
	case method == servicePrincipal && secret == "" && certificate != "":
		data, err := os.ReadFile(certificate)
		if err != nil {
			return nil, err
		}
		chain, key, err := azidentity.ParseCertificates(data, []byte(a.Env.get("AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD", "AZURE_CLIENT_CERTIFICATE_PASSWORD")))
		if err != nil {
			return nil, err
		}
		return azidentity.NewClientCertificateCredential(tenant, a.client(), chain, key, &azidentity.ClientCertificateCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
	case method == servicePrincipal:
		return azidentity.NewClientSecretCredential(tenant, a.client(), secret, &azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
	case method == managedIdentity && a.client() != "":
		return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: options, ID: azidentity.ClientID(a.client())})
	case method == managedIdentity:
		return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: options})
	default:
		return nil, fmt.Errorf("AAD_LOGIN_METHOD is %q, not workloadidentity, spn or msi", method)
	}
}

func (a Azure) token(ctx context.Context, resource string) (Token, error) {
	credential, err := a.credential()
	if err != nil {
		return Token{}, err
	}
	token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{resource + "/.default"}})
	if err != nil {
		return Token{}, fmt.Errorf("get a token for %s: %w", resource, err)
	}
	return Token{Value: token.Token, Expires: token.ExpiresOn}, nil
}

func (a Azure) source(resource string) *Source {
	return NewSource(a.String(), func(ctx context.Context) (Token, error) { return a.token(ctx, resource) })
}

// AKS gives the tokens of clusters.
func (a Azure) AKS() *Source {
	return a.source(cmp.Or(a.Env.get("AAD_SERVER_APPLICATION_ID"), aksServer))
}

// DevOps gives the tokens of git repositories.
func (a Azure) DevOps() *Source { return a.source(azureDevOps) }

// ACR gives the passwords of the registry at an origin. send fails for an answer that is no success.
func (a Azure) ACR(registry url.URL, send func(*http.Request) (*http.Response, error)) *Source {
	return NewSource(a.String(), func(ctx context.Context) (Token, error) {
		token, err := a.token(ctx, cmp.Or(a.Env.get("AZURE_ARM_TOKEN_RESOURCE"), "https://management.core.windows.net"))
		if err != nil {
			return Token{}, err
		}
		form := url.Values{"grant_type": {"access_token"}, "service": {registry.Host}, "access_token": {token.Value}}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, registry.Scheme+"://"+registry.Host+"/oauth2/exchange", strings.NewReader(form.Encode()))
		if err != nil {
			return Token{}, err
		}
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.GetBody = nil // So no redirect takes the token elsewhere.
		resp, err := send(req)
		if err != nil {
			return Token{}, fmt.Errorf("POST /oauth2/exchange: %w", err)
		}
		defer func() { _ = resp.Body.Close() }()
		var reply struct {
			RefreshToken string `json:"refresh_token"`
		}
		err = json.NewDecoder(resp.Body).Decode(&reply)
		return Token{acrUser, reply.RefreshToken, token.Expires}, err
	})
}

// vaultKey is the only form of address that gets a token. A file in git names it.
var vaultKey = regexp.MustCompile(`^https://[\w-]+\.((?:vault|managedhsm)\.(?:azure\.net|azure\.cn|usgovcloudapi\.net))/keys/[\w-]+/\w*$`)

// Decrypt asks Key Vault. key is a URL, and ciphertext is in base64url.
func (a Azure) Decrypt(ctx context.Context, key, ciphertext string) ([]byte, error) {
	parts := vaultKey.FindStringSubmatch(key)
	if parts == nil {
		return nil, errors.New("it is not the address of a key in an Azure key vault")
	}
	via, request := a.source("https://"+parts[1]).Transport(http.DefaultTransport), map[string]string{"alg": "RSA-OAEP-256", "value": ciphertext}
	reply, err := post[struct{ Value string }](ctx, via, strings.TrimSuffix(key, "/")+"/decrypt?api-version=7.4", request, nil)
	if err != nil {
		return nil, failure("keys/decrypt as "+a.String(), err)
	}
	return base64.RawURLEncoding.DecodeString(reply.Value)
}
