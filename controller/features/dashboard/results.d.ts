// What the controller's tools answer, as far as the page reads it. Any string may be hostile.

interface Usage {
  usedBytes?: number;
  limitBytes?: number;
  freeBytes?: number;
}

interface Workspace {
  id: string;
  name: string;
  state: string;
  container_status: string;
  image?: string;
  updated_at: string;
  boundary?: string;
  network?: string;
  memory?: Usage;
  disk?: Usage;
  jobs?: number;
  services?: number;
  problems?: string[];
  ports?: { port: number; hostPort: number; url: string; problem?: string }[];
  runningJobs?: { jobId: string; command: string; startedAt: string }[];
  serviceStates?: { name: string; state: string; reason: string }[];
}

interface AuditEntry {
  id: number;
  tool: string;
  who: string;
  client?: string;
  startedAt: string;
  finishedAt?: string;
  outcome: string;
  arguments?: Record<string, unknown>;
  exitCode?: number;
  cause?: string;
  stdout?: string;
  stderr?: string;
  error?: string;
  jobId?: string;
  changeId?: string;
}

interface Checkpoint {
  checkpoint: number;
  at: string;
  tool?: string;
  command?: string;
  changeId?: string;
  changed?: { added?: number; modified?: number; deleted?: number };
}

interface Changes {
  since: number;
  until: number;
  count: number;
  files: { path: string; change: string; mode?: string; noDiff?: string; unsaved?: string }[];
  diff?: string;
  truncated?: boolean;
}

interface BlockedHost {
  workspace: string;
  workspaceId: string;
  target: string;
  isAddress: boolean;
  count: number;
  last: string;
}

interface Grant {
  name: string;
  workspaces: string[] | null;
  readOnly: boolean;
  signedInFrom: string | null;
  createdAt: string;
  lastUsedAt: string | null;
}

interface Results {
  admin_list: Workspace[];
  admin_start: object;
  workspace_stop: { notice?: string };
  workspace_create: { workspace: { id: string; name: string } };
  workspace_destroy: object;
  admin_restore: object;
  audit_query: { entries: AuditEntry[]; sequence: number; olderOmitted: boolean };
  workspace_changes: Changes & { checkpoints: Checkpoint[] };
  workspace_undo: { restored?: number; removed?: number; notUndoneCount?: number };
  job_stop: object;
  file_export: { link?: string; noLink?: string };
  admin_network_blocked: BlockedHost[];
  admin_network: { note?: string };
  admin_token_list: Grant[];
  admin_token_remove: { unreached: string[] };
}
