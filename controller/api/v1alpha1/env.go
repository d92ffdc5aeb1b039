package v1alpha1

// EnvVar is a variable in an agent's environment.
// +kubebuilder:validation:XValidation:rule=`!has(self.value) || !has(self.valueFrom)`,message="must have value or valueFrom, never both"
type EnvVar struct {
	// Name is the variable's name.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[A-Za-z_][A-Za-z0-9_]*$')`,message="must be a variable's name, such as HTTPS_PROXY"
	// +kubebuilder:validation:XValidation:rule=`self != 'TAILMOOR_POD_UID' && !self.startsWith('TAILMOOR_MARKER_')`,message="must not be a variable that the controller sets"
	Name string `json:"name"`
	// Value is its value. Whoever can read an agent's Pod can read it.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule=`!self.contains('\n')`,message="must be one line"
	Value string `json:"value,omitempty"`
	// ValueFrom takes the value from a Secret.
	ValueFrom *EnvVarSource `json:"valueFrom,omitempty"`
}

// EnvVarSource is where a variable's value comes from.
type EnvVarSource struct {
	// SecretKeyRef names a Secret in each agent's own namespace.
	SecretKeyRef SecretKeyRef `json:"secretKeyRef"`
}

// SecretKeyRef names one key of a Secret.
type SecretKeyRef struct {
	// Name is the Secret's name.
	Name ObjectName `json:"name"`
	// Key is the entry in its data.
	Key DataKey `json:"key"`
}
