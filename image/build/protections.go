package build

// turnOnSealed has a whole root say which protections are in force. Call it between AddBoard and LoadConfig.
func (b *Builder) turnOnSealed() { b.turnOn("sealed", "") }

// warnOfLoneRecoveryKeys does not refuse, since the board's devices may have no TPM.
func (b *Builder) warnOfLoneRecoveryKeys() {
	if p := b.Settings.Protections; p.Encrypt && len(p.RecoveryRecipients)+len(b.Settings.Keys) == 0 {
		b.cache.Note("a device with a TPM will encrypt its data, and only it will have the recovery key: " +
			"name the fleet's age key in build.protections.recovery_recipients")
	}
}
