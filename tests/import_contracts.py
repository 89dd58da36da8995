"""A contract for import-linter, whose own `layers` cannot order a package and its subpackages."""

from importlinter import Contract, ContractCheck, fields, output


class DirectoryLayersContract(Contract):
    """Every directory is listed, and imports only from itself and from earlier ones."""

    directories = fields.ListField(subfield=fields.StringField())
    ignore_modules = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        ranks = {directory: rank for rank, directory in enumerate(self.directories)}
        directory_by_module = {
            module: module if module in ranks else module.rpartition(".")[0]
            for module in graph.modules
            if module.partition(".")[0] == "gdviz" and module not in self.ignore_modules
        }
        errors = []
        for module, directory in sorted(directory_by_module.items()):
            imports = graph.find_modules_directly_imported_by(module) & directory_by_module.keys()
            if directory not in ranks:
                errors.append(f"{directory} is not listed")
                continue
            errors += [
                f"{module} -> {imported}"
                for imported in sorted(imports)
                if ranks.get(directory_by_module[imported], -1) > ranks[directory]
            ]
        return ContractCheck(kept=not errors, metadata={"errors": errors})

    def render_broken_contract(self, check):
        for error in check.metadata["errors"]:
            output.print_error(error)
